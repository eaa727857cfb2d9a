#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "headrace/inputs/remote.hpp"
#include "headrace/log_text.hpp"
#include "io/inputs.hpp"
#include "io/remote/ranged_input.hpp"
#include "io/remote/store_clients.hpp"

namespace headrace {
namespace {

/// Arrow tells the kinds of failure apart only in words.
template <class T>
T answer_of(const std::string& name, arrow::Result<T> result) {
    if (result.ok()) return std::move(result).ValueUnsafe();
    std::string message = without_secrets(result.status().message());
    // Azure's messages may quote the address with its token.
    for (std::size_t at = 0; (at = message.find("://", at + 1)) != std::string::npos;) {
        const std::size_t end = std::min(message.find_first_of(" \n'", at), message.size());
        const std::size_t query = std::min(message.find('?', at), end);
        message.erase(query, end - query);
    }
    const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
    static constexpr std::array lasting{"does not exist",    "NO_SUCH_",        "NOT_FOUND",
                                        "ACCESS_DENIED",     "INVALID_ACCESS_", "SIGNATURE",
                                        "PERMISSION_DENIED", "Authorization",   "Authentication"};
    if (!result.status().IsInvalid() && std::ranges::none_of(lasting, says)) throw RequestFailed(message);
    throw Error(ErrorCode::input, fmt::format("{} cannot be read: {}", name, printable(message, 500)));
}

/// One object. Arrow cannot ask for a range on condition of its version, so the object's tag is looked at before the
/// first range and after each.
class StoredObject final : public RangedInput {
public:
    StoredObject(std::shared_ptr<arrow::fs::FileSystem> client, std::string path, arrow::fs::FileInfo info)
        : client_(std::move(client)), path_(std::move(path)), info_(std::move(info)) {}

    [[nodiscard]] std::string path() const override { return path_; }
    [[nodiscard]] std::optional<std::uint64_t> size() const override { return info_.size(); }
    /// A listing may give fractions of a second where a question about one object does not.
    [[nodiscard]] std::string version() const override {
        return fmt::format("{}:{}", info_.size(),
                           std::chrono::floor<std::chrono::seconds>(info_.mtime()).time_since_epoch().count());
    }
    [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
        return std::chrono::floor<std::chrono::system_clock::duration>(info_.mtime());
    }

    [[nodiscard]] std::string digest(const std::stop_token& stop) const override {
        const std::scoped_lock lock(mutex_);
        if (!tag_) with_retries(name(), stop, [&](unsigned& /*failures*/) { tag_ = present_tag(); });
        return *tag_;
    }

    void fetch(std::uint64_t offset, std::span<char> into, const std::stop_token& stop) const override {
        const std::string tag = digest(stop);
        arrow::Result<std::int64_t> count;
        with_retries(name(), stop, [&](unsigned& /*failures*/) {
            if (!count.ok()) {
                count = answer_of(name(), client_->OpenInputFile(info_))
                            ->ReadAt(static_cast<std::int64_t>(offset), std::ssize(into), into.data());
                if (count.ok() && *count != std::ssize(into)) count = arrow::Status::IOError("an answer ends too soon");
            }
            if (present_tag() != tag) refuse_changed_while_read(name());
            answer_of(name(), count);
        });
    }

private:
    [[nodiscard]] std::string present_tag() const {
        const std::shared_ptr<arrow::io::RandomAccessFile> file =
            answer_of(name(), client_->OpenInputFile(info_.path()));
        if (answer_of(name(), file->GetSize()) != info_.size()) refuse_changed_while_read(name());
        const std::shared_ptr<const arrow::KeyValueMetadata> headers = answer_of(name(), file->ReadMetadata());
        const auto header = [&](const char* key) { return headers ? headers->Get(key).ValueOr("") : ""; };
        // Google unpacks such an object as it sends it, but gives the packed size, and ignores ranges.
        if (is_google_scheme(path_.substr(0, path_.find(':'))) && header("Content-Encoding") == "gzip" &&
            header("Cache-Control").find("no-transform") == std::string::npos) {
            throw Error(ErrorCode::input, name() + " has Content-Encoding gzip, so it cannot be read in ranges",
                        "Give the object the Cache-Control no-transform.");
        }
        for (const char* key : {"md5Hash", "generation", "ETag", "Last-Modified"}) {
            if (std::string tag = header(key); !tag.empty()) return tag;
        }
        return version();
    }

    std::shared_ptr<arrow::fs::FileSystem> client_;
    std::string path_;
    arrow::fs::FileInfo info_;
    mutable std::mutex mutex_;
    mutable std::optional<std::string> tag_;  ///< As it was first seen.
};

class ObjectStores final : public Place {
public:
    [[nodiscard]] bool has_scheme(const std::string& scheme) const override { return is_store_scheme(scheme); }

    [[nodiscard]] std::shared_ptr<Input> find(const Address& address, const std::stop_token& stop) const override {
        const std::shared_ptr<arrow::fs::FileSystem> client = client_for(address);
        if (address.path.ends_with('/') || address.path.find('*') != std::string::npos) return nullptr;
        arrow::fs::FileInfo info;
        with_retries(name_of(address), stop, [&](unsigned& /*failures*/) {
            info = answer_of(name_of(address), client->GetFileInfo(path_in_store(address)));
        });
        return info.IsFile() ? object(client, address, std::move(info)) : nullptr;
    }

    /// Of Google's folders, Arrow gives only those for which someone has stored an object of that name.
    [[nodiscard]] bool lists_folders(const Address& folder) const override { return !is_google_scheme(folder.scheme); }

    [[nodiscard]] std::vector<Entry> list(const Address& folder, bool deep,
                                          const std::stop_token& stop) const override {
        const std::shared_ptr<arrow::fs::FileSystem> client = client_for(folder);
        arrow::fs::FileSelector selector;
        selector.base_dir = path_in_store(folder);
        selector.allow_not_found = true;
        selector.recursive = deep;
        arrow::fs::FileInfoVector found;
        with_retries(name_of(folder), stop, [&](unsigned& /*failures*/) {
            found = answer_of(name_of(folder), client->GetFileInfo(selector));
        });
        std::vector<Entry> entries;
        for (arrow::fs::FileInfo& info : found) {
            if (info.path().size() <= selector.base_dir.size() + 1 || (deep && !info.IsFile())) continue;
            Entry& entry = entries.emplace_back(Entry{.path = info.path().substr(selector.base_dir.size() + 1)});
            if (info.IsFile()) entry.input = object(client, folder, std::move(info));
        }
        return entries;
    }

private:
    [[nodiscard]] static std::string bucket_of(const Address& address) {
        // Hadoop has its own names for the same scheme.
        return (address.scheme.starts_with("s3") ? "s3" : address.scheme) + "://" +
               address.path.substr(0, address.path.find('/'));
    }
    [[nodiscard]] static std::string name_of(const Address& address) {
        return printable(address.scheme + "://" + address.path, 1000);
    }

    [[nodiscard]] static std::shared_ptr<Input> object(const std::shared_ptr<arrow::fs::FileSystem>& client,
                                                       const Address& beside, arrow::fs::FileInfo info) {
        std::string path = bucket_of(beside) + info.path().substr(info.path().find('/'));
        return std::make_shared<StoredObject>(client, std::move(path), std::move(info));
    }

    [[nodiscard]] std::shared_ptr<arrow::fs::FileSystem> client_for(const Address& address) const {
        const std::scoped_lock lock(mutex_);
        std::shared_ptr<arrow::fs::FileSystem>& client = clients_[bucket_of(address) + address.query];
        if (!client) client = store_client(address);
        return client;
    }

    mutable std::mutex mutex_;
    mutable std::map<std::string, std::shared_ptr<arrow::fs::FileSystem>> clients_;
};

}  // namespace

std::shared_ptr<const Place> object_store_place() {
    return std::make_shared<ObjectStores>();
}

}  // namespace headrace
