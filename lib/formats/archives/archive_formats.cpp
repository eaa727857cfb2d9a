#include "formats/archives/archive_reader.hpp"
#include "headrace/inputs/archives.hpp"

namespace headrace {
namespace {

class ArchiveFormat final : public Format {
public:
    explicit ArchiveFormat(ArchiveReader::Kind kind) : kind_(kind) {}

    [[nodiscard]] std::string name() const override { return needs_ranges() ? Format::zip : Format::tar; }
    [[nodiscard]] bool needs_ranges() const override { return kind_ == ArchiveReader::Kind::zip; }

    [[nodiscard]] Members members(const std::shared_ptr<const Input>& input) const override {
        return [input, kind = kind_, reader = std::shared_ptr<ArchiveReader>()](
                   const std::stop_token& stop) mutable -> std::optional<Member> {
            if (!reader) reader = std::make_shared<ArchiveReader>(input, kind, stop);
            std::optional<std::string> path = reader->next(stop);
            if (!path) return std::nullopt;
            return Member{.path = std::move(*path), .bytes = member_stream(reader)};
        };
    }

    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& /*context*/) const override {
        throw Error(ErrorCode::usage, input->name() + " is an archive, which only read_inputs() can read");
    }

private:
    ArchiveReader::Kind kind_;
};

}  // namespace

std::shared_ptr<const Format> zip_format() {
    return std::make_shared<ArchiveFormat>(ArchiveReader::Kind::zip);
}

std::shared_ptr<const Format> tar_format() {
    return std::make_shared<ArchiveFormat>(ArchiveReader::Kind::tar);
}

}  // namespace headrace
