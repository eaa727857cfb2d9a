#include "base/current_error.hpp"

#include "headrace/value.hpp"

namespace headrace {

Error current_error(const std::string& node) {
    Failure failure{.cause = std::current_exception()};
    try {
        throw;
    } catch (const Error& error) {
        if (!error.failure().node.empty() || error.code() == ErrorCode::cancelled) return error;
        failure = error.failure();
    } catch (const BadValue& bad) {
        failure.message = bad.column().empty() ? bad.what() : "field \"" + bad.column() + "\": " + bad.what();
    } catch (const std::exception& exception) {
        failure.message = exception.what();
    } catch (...) {
        failure.message = "it threw something that is not a std::exception";
    }
    failure.node = node;
    return Error(std::move(failure));
}

}  // namespace headrace
