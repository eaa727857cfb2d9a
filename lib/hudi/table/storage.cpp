#include "hudi/table/storage.hpp"

#include <arrow/filesystem/localfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>

#include <filesystem>

#include "base/strings.hpp"
#include "headrace/hudi.hpp"
#include "headrace/log_text.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {

Storage::Storage(const std::string& location) {
    const std::size_t colon = location.find("://");
    const std::string scheme = colon == std::string::npos ? "" : ascii_lower(location.substr(0, colon));
    const std::string rest = scheme.empty() ? location : location.substr(colon + 3);
    if (rest.empty()) throw Error(ErrorCode::usage, "the path of the source is empty");
    if (scheme.empty() || scheme == "file") {
        location_ = root_ =
            std::filesystem::weakly_canonical(std::filesystem::absolute(rest) / ".hoodie").parent_path();
        files_ = std::make_shared<arrow::fs::LocalFileSystem>();
        return;
    }
    if (scheme != "s3" && scheme != "s3a" && scheme != "s3n")
        throw Error(ErrorCode::usage, scheme + ":// is not supported; give a local path, or s3://");
    const std::size_t at = rest.find('@');
    if ((at != std::string::npos && (at < rest.find('/') || rest.find(':') < rest.find('/'))) ||
        (rest.find('?') != std::string::npos &&
         without_secrets(rest.substr(rest.find('?'))) != rest.substr(rest.find('?'))))
        throw Error(ErrorCode::usage,
                    "the address of a table is stored, so it must hold no secret; use AWS_ACCESS_KEY_ID and the like");
    const std::size_t query = std::min(rest.find('?'), rest.size());
    root_ = rest.substr(0, rest.substr(0, query).find_last_not_of('/') + 1);
    location_ = "s3://" + root_ + rest.substr(query);
    // Only the bucket goes through the parser, which would take a % in a folder's name for an escape.
    auto made = arrow::fs::FileSystemFromUri("s3://" + root_.substr(0, root_.find('/')) + rest.substr(query));
    if (!made.ok()) refuse(location_ + " cannot be opened: " + made.status().message());
    files_ = *std::move(made);
}

std::string Storage::whole(const std::string& path) const {
    if (('/' + path + '/').find("/../") != std::string::npos) refuse("the path " + path + " leads out of the table");
    return path.empty() ? root_ : root_ + '/' + path;
}

std::vector<Storage::Entry> Storage::list(const std::string& folder) const {
    arrow::fs::FileSelector selector;
    selector.base_dir = whole(folder);
    selector.allow_not_found = true;
    const auto found = files_->GetFileInfo(selector);
    if (!found.ok()) refuse(selector.base_dir + " cannot be listed: " + found.status().message());
    std::vector<Entry> entries;
    for (const arrow::fs::FileInfo& info : *found) {
        Entry& entry = entries.emplace_back(info.base_name(), info.IsDirectory(),
                                            static_cast<std::uint64_t>(std::max<std::int64_t>(info.size(), 0)));
        if (info.mtime() != arrow::fs::kNoTime)
            entry.modified = std::chrono::floor<std::chrono::microseconds>(info.mtime());
    }
    return entries;
}

bool Storage::has(const std::string& path) const {
    const auto info = files_->GetFileInfo(whole(path));
    if (!info.ok()) refuse(whole(path) + " cannot be read: " + info.status().message());
    return info->IsFile();
}

void Storage::fail(const std::string& path, const std::string& why) const {
    if (!has(path)) throw Cleaned("the file " + path + " is gone");
    refuse(whole(path) + " cannot be read: " + why);
}

std::shared_ptr<arrow::io::RandomAccessFile> Storage::open(const std::string& path) const {
    auto file = files_->OpenInputFile(whole(path));
    if (!file.ok()) fail(path, file.status().message());
    return *std::move(file);
}

std::string Storage::read(const std::string& path) const {
    const std::shared_ptr<arrow::io::RandomAccessFile> file = open(path);
    const arrow::Result<std::int64_t> size = file->GetSize();
    std::string bytes(static_cast<std::size_t>(size.ValueOr(0)), '\0');
    const arrow::Result<std::int64_t> count = size.ok() ? file->Read(*size, bytes.data()) : size;
    if (!count.ok()) fail(path, count.status().message());
    bytes.resize(static_cast<std::size_t>(*count));
    return bytes;
}

}  // namespace headrace::hudi

void headrace::shut_down_s3() {
    if (arrow::fs::IsS3Initialized()) (void)arrow::fs::EnsureS3Finalized();
}
