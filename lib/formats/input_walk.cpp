#include "formats/input_walk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/strings.hpp"
#include "io/byte_stream.hpp"
#include "io/derived_inputs.hpp"
#include "io/places/path_pattern.hpp"
#include "io/places/table_folders.hpp"

namespace headrace {
namespace {

constexpr std::size_t most_inputs_ahead = 8;
constexpr std::size_t most_nested_archives = 3;
constexpr std::size_t most_members = 1'000'000;
/// Up to this size a member is read at once, so that its format can go back in it.
constexpr std::size_t small_member_bytes = std::size_t{1} << 20;

/// Tells of each read.
class ObservedStream final : public ByteStream {
public:
    ObservedStream(std::unique_ptr<ByteStream> inner, std::function<void(std::size_t)> observe)
        : inner_(std::move(inner)), observe_(std::move(observe)) {}

    std::optional<std::size_t> read(std::span<char> into, const ReadWait& wait) override {
        const std::optional<std::size_t> count = inner_->read(into, wait);
        observe_(count.value_or(0));
        return count;
    }

private:
    std::unique_ptr<ByteStream> inner_;
    std::function<void(std::size_t)> observe_;
};

}  // namespace

struct InputWalk::Expansion {
    std::string name{};
    std::optional<std::uint64_t> size{};
    std::shared_ptr<std::atomic<std::uint64_t>> read = std::make_shared<std::atomic<std::uint64_t>>(0);
    std::uint64_t made = 0;
    std::size_t members = 0;

    /// The members of a zip archive may share their bytes, so more can be read than there is.
    [[nodiscard]] std::uint64_t used() const { return std::min<std::uint64_t>(*read, size.value_or(*read)); }
};

std::uint64_t InputWalk::take_archive_bytes() {
    const std::uint64_t total = archive_bytes_ + (archives_.empty() ? 0 : expansion_->used());
    return total - std::exchange(reported_bytes_, total);
}

Recognised InputWalk::next_input(const std::stop_token& stop) {
    for (std::size_t index = next_ + ahead_.size();
         ahead_.size() < most_inputs_ahead && index < inputs_->size() && (*inputs_)[index]->is_remote(); ++index)
        ahead_.push_back(std::async(std::launch::async, recognise, (*inputs_)[index], std::cref(*options_), stop));
    const std::shared_ptr<Input>& input = (*inputs_)[next_++];
    if (ahead_.empty()) return recognise(input, *options_, stop);
    std::future<Recognised> found = std::move(ahead_.front());
    ahead_.pop_front();
    return found.get();
}

/// The option `members` is for the files of the innermost archive, so it lets other archives pass.
bool InputWalk::is_wanted(const std::string& member) const {
    const std::string extension = extension_of(member);
    const bool is_archive = extension == ".zip" || extension == ".tar" || extension == ".tgz";
    std::string path;
    for (const std::string& part : path_parts(member)) path += part == ".." ? "" : '/' + part;
    if (options_->members.empty() || is_archive) return PathPattern("**").matches(path);
    return PathPattern("**/" + options_->members).matches(path);
}

std::shared_ptr<const Input> InputWalk::next_member(const std::stop_token& stop) {
    OpenArchive& archive = archives_.back();
    while (std::optional<Member> member = archive.members(stop)) {
        if (++expansion_->members > most_members)
            throw Error(ErrorCode::input, expansion_->name + " has more than 1,000,000 files");
        if (options_->format.empty()) check_member_of_no_table(archive.input->name(), member->path);
        if (!is_wanted(member->path)) continue;
        const std::string inside = std::filesystem::path(member->path).lexically_normal().relative_path();
        const std::string name = archive.input->name() + '/' + printable(inside, 1000);
        const auto account = [expansion = expansion_, most = options_->max_expansion](std::size_t count) {
            check_expansion(expansion->name, expansion->used(), expansion->made += count, most);
        };
        auto bytes = std::make_unique<Lookahead>(
            std::make_unique<ObservedStream>(unpacked(std::move(member->bytes), name, 0, stop), account));
        (void)bytes->peek(small_member_bytes, {.stop = stop});
        const bool is_small = bytes->sees_end();
        const std::string path = archive.input->path();
        const std::shared_ptr<const Input> input =
            stream_input(path.substr(0, path.starts_with("http") ? path.find('?') : path.size()) + '/' + inside, name,
                         std::move(bytes));
        return is_small ? saved_input(*input, stop) : input;
    }
    if (archive.count == 0 && archives_.size() == 1) {
        throw Error(ErrorCode::input,
                    archive.input->name() + (options_->members.empty() ? " holds no file to load"
                                                                       : " holds no file that matches `members`"));
    }
    archives_.pop_back();
    if (archives_.empty()) archive_bytes_ += expansion_->size.value_or(expansion_->used());
    return nullptr;
}

std::optional<InputWalk::Step> InputWalk::next(const std::stop_token& stop) {
    while (!archives_.empty() || next_ < inputs_->size()) {
        Step step{.is_member = !archives_.empty()};
        Recognised found;
        if (step.is_member) {
            std::shared_ptr<const Input> member = next_member(stop);
            if (!member) continue;
            step.prefix = fmt::format("{}{:06}:", archives_.back().prefix, archives_.back().count++);
            found = recognise(std::move(member), *options_, stop);
        } else {
            step.prefix = fmt::format("{:06}:", next_);
            found = next_input(stop);
            expansion_ =
                std::make_shared<Expansion>(Expansion{.name = found.input->name(), .size = found.input->size()});
            if (found.format) found.input = counted_input(found.input, expansion_->read);
        }
        step.index = next_ - 1;
        step.format = found.format;
        step.input = readable_input(found, *options_, stop);
        Members members = step.format ? step.format->members(step.input) : Members();
        if (!members) return step;
        if (archives_.size() == most_nested_archives)
            throw Error(ErrorCode::input, step.input->name() + " is an archive inside more than two others");
        archives_.push_back({.input = step.input, .members = std::move(members), .prefix = std::move(step.prefix)});
    }
    return std::nullopt;
}

}  // namespace headrace
