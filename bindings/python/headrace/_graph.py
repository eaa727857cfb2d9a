from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _core, _options, _progress
from ._batch import Batch
from ._data import Data, SchemaLike, names_in, schema_of
from ._errors import UsageError
from ._files import Files
from ._inputs import Input, input_of
from ._job import Job
from ._log import log
from ._operator import Operator, Step, Transform, checked_function
from ._records import Report
from ._row_operators import BRANCH_FIELD, ChooseBranch, Derive, Filter, RowFunction, ToTarget
from ._run import Run
from ._sink import FunctionSink, Sink
from ._source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._writer import Writer


class Stream:
    """The rows that leave one node of a graph. Use it twice, and both branches get every row."""

    def __init__(self, _graph: Graph, _native: _core.Stream, _steps: Sequence[Step] = ()) -> None:
        self._graph = _graph
        self._native = _native
        self._steps = _steps

    @property
    def schema(self) -> dict[str, str]:
        """Each field's type. Empty while it is not known."""
        return dict(self._native.schema().fields())

    def then(
        self,
        operator: Callable[..., Data] | type[Operator],
        *args: Any,
        schema: SchemaLike | None = None,
    ) -> Stream:
        """Adds a function from batch to batch, or a subclass of Operator.

        Further arguments go to the function, after the batch, or to the class for each lane's
        instance. A function may return anything that `Output.emit` takes; if that has fewer rows,
        the rest count as skipped. With `schema`, results are converted to it.
        """
        if isinstance(operator, Operator):
            name = type(operator).__name__
            raise UsageError(f"each lane needs a {name} of its own: write then({name}, arguments)")
        make: Callable[[], Operator]
        if isinstance(operator, type) and issubclass(operator, Operator):
            make = partial(operator, *args)
        else:
            make = partial(Transform, checked_function(operator, "then"), args)
        return self._with_step(Step(make, schema_of(schema)))

    def select(self, *fields: str) -> Stream:
        """Keeps these fields, in this order."""
        return self._next(self._native.select(names_in(fields, "fields")))

    def rename(self, names: Mapping[str, str]) -> Stream:
        """Renames fields, from old name to new."""
        return self._next(self._native.rename(_options.pairs("rename", names)))

    def cast(self, types: SchemaLike) -> Stream:
        """Converts fields, as in {"id": "int64"}, and rejects the rows that do not convert."""
        return self._next(self._native.cast(schema_of(types)))

    def partition_by(self, *fields: str) -> Stream:
        """Sends rows that are equal in these fields down the same lane, in input order."""
        return self._next(self._native.partition_by(names_in(fields, "fields")))

    def filter(self, keep: RowFunction) -> Stream:
        """Keeps the rows, given as dicts, for which `keep` is true. The others count as skipped."""
        return self._with_step(Step(partial(Filter, checked_function(keep, "filter"))))

    def derive(self, field: str, type: str, compute: RowFunction) -> Stream:
        """Adds a field of that type, or replaces the one of that name."""
        schema_of({field: type})
        return self._with_step(
            Step(partial(Derive, field, type, checked_function(compute, "derive")))
        )

    def as_changes(self, field: str) -> Stream:
        """Makes changes of the rows, for a sink such as `Postgres(table, changes=True)`.

        The field is dropped, and says what each row does: "insert", "update" or "delete".
        """
        return self._next(self._native.as_changes(_options.text("field", field)))

    def to_target(self, choose: RowFunction) -> Stream:
        """Sends each row to the table that `choose` names; see `Postgres.add_target`."""
        return self._with_step(Step(partial(ToTarget, checked_function(choose, "to_target"))))

    def route(self, branches: int, choose: RowFunction) -> list[Stream]:
        """Sends each row down the one of `branches` streams whose index `choose` returns."""
        if not isinstance(branches, int) or branches < 1:
            raise UsageError("route() needs at least one branch")
        marked = self._with_step(
            Step(partial(ChooseBranch, branches, checked_function(choose, "route")))
        )
        return [marked._next(each) for each in marked._native.route_by(branches, BRANCH_FIELD)]

    def to(
        self, sink: Sink | Callable[[Batch], object], **options: Unpack[_options.JobOptions]
    ) -> Job:
        """Ends the stream in a sink, or in a function that is given each batch in input order."""
        _options.refuse_unknown(options, _options.JobOptions, "to")
        if not isinstance(sink, Sink):
            if not callable(sink) or isinstance(sink, type):
                raise UsageError("to() takes a Sink, such as Postgres(table), or a function")
            sink = FunctionSink(checked_function(sink, "to"))
        if any(job._sink is sink for job, _ in self._graph._jobs):
            raise UsageError(f"{sink.name} is in the graph already; merge the streams instead")
        job = Job(self._native, sink, options, self._graph._files())
        self._graph._jobs.append((job, self._steps))
        return job

    def _next(self, native: _core.Stream) -> Stream:
        return Stream(self._graph, native, self._steps)

    def _with_step(self, step: Step) -> Stream:
        return Stream(self._graph, self._native.then(step), [*self._steps, step])


class Graph:
    """Sources, operators and sinks, wired together. Compose it from one thread; it runs once."""

    def __init__(self) -> None:
        self._native = _core.Graph(log)
        self._inputs: list[Input] = []
        self._writers: list[Writer] = []
        self._jobs: list[tuple[Job, Sequence[Step]]] = []
        self._started = False

    def read(
        self,
        data: Files | Data | Source | Writer,
        **options: Unpack[_options.ReadOptions],
    ) -> Stream:
        """Adds a source: anything that `load` takes, a Source, or a Writer that has no target."""
        from ._writer import Writer

        _options.refuse_unknown(options, _options.ReadOptions, "read")
        if isinstance(data, Writer):
            if options:
                raise UsageError("give the options to the Writer itself")
            given = data._as_input()
            self._writers.append(data)
        else:
            given = input_of(data, options)
        stream = Stream(self, self._native.read(given.source))
        self._inputs.append(given)
        return stream

    def merge(self, *streams: Stream) -> Stream:
        """Joins streams of one schema. Rows of different sources have no order among them."""
        merged = self._native.merge([stream._native for stream in streams])
        return Stream(self, merged, [step for stream in streams for step in stream._steps])

    def start(self) -> Run:
        """Starts the run, and returns at once. Each iterator is read by a thread of its own."""
        return self._start(None)

    def run(self, *, progress: bool = False) -> Report:
        """Runs to the end. Ctrl-C rolls back what is not committed.

        The first iterator among the sources is read on this thread.
        """
        if self._writers:
            raise UsageError("a graph that reads a Writer needs start(), so that you can write")
        own = next((given for given in self._inputs if given.unread is not None), None)
        counts = [given.rows for given in self._inputs]
        total = sum(counts) * len(self._jobs) if all(counts) else 0
        run = self._start(own)
        with ExitStack() as stack:
            with run._interruptible():
                if progress:
                    stack.enter_context(_progress.showing(run.progress, total))
                if own:
                    own.pump()
            return run.wait()

    def _files(self) -> list[bytes]:
        return [path for given in self._inputs for path in given.files]

    def _start(self, read_here: Input | None) -> Run:
        if self._started:
            raise UsageError("a graph runs only once")
        if sys.is_finalizing():
            raise UsageError("a run cannot start while Python shuts down")
        for job, steps in self._jobs:
            if job._labelled and self._writers:
                raise UsageError("a Writer's rows cannot be read again, so they take no `label`")
            # An input may have been added after the job.
            job._rejects.file(self._files())
            for step in steps:
                step.feeds_new_table |= job._sink._creates()
        # Timing should shape batches only if that shows rows sooner, and under a label never.
        jobs = [job for job, _ in self._jobs]
        lingers = any(job._shows_rows_early for job in jobs) and not any(
            job._labelled for job in jobs
        )
        for given in self._inputs:
            if given.feed:
                given.feed.started = True
                given.feed.lingers = lingers
        run = Run(self._native.start(), jobs)
        self._started = True
        for writer in self._writers:
            writer._run = run
        for given in self._inputs:
            if given.unread is not None and given is not read_here:
                threading.Thread(target=given.pump, name="headrace input", daemon=True).start()
        self._writers, self._inputs = [], []
        return run
