#include "headrace/reject_file.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "reject_file/reject_writer.hpp"

namespace headrace {

namespace fs = std::filesystem;

std::string to_json(const Reject& reject) {
    return reject_line(reject, {});
}

RejectFile::RejectFile(fs::path path, RejectFileOptions options) {
    std::error_code missing;
    for (const fs::path& input : options.inputs) {
        if (fs::equivalent(input == "-" ? "/dev/stdin" : input, path, missing) && fs::is_regular_file(path)) {
            throw Error(ErrorCode::usage,
                        "`reject_file` is also an input file, so rejected rows would be appended to the input",
                        "Give another file for them.");
        }
        if (!fs::is_directory(input, missing)) continue;
        const fs::path inside =
            fs::weakly_canonical(fs::absolute(path), missing).lexically_relative(fs::canonical(input, missing));
        const auto is_hidden = [](const fs::path& part) { return part.native().starts_with('.'); };
        if (!inside.empty() && std::ranges::none_of(inside, is_hidden))
            throw Error(ErrorCode::usage,
                        "`reject_file` lies in a folder that is loaded, so it would be taken for an input");
    }
    writer_ = std::make_unique<RejectWriter>(std::move(path), std::move(options));
}

RejectFile::RejectFile(RejectFile&&) noexcept = default;
RejectFile& RejectFile::operator=(RejectFile&&) noexcept = default;
RejectFile::~RejectFile() = default;

void RejectFile::write(const Reject& reject) {
    writer_->write(reject);
}

void RejectFile::finish(const Report& /*report*/) {
    writer_->settle_all();
    writer_->finish(true);
}

}  // namespace headrace
