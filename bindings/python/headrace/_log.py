import logging

from ._wording import with_keywords

logger = logging.getLogger("headrace")

# In the order of headrace::LogLevel.
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)


def log(level: int, message: str) -> None:
    logger.log(_LEVELS[level], "%s", with_keywords(message))
