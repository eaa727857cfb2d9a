#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "formats/avro/avro_file.hpp"
#include "formats/built_in.hpp"
#include "formats/rejects/reject_format.hpp"
#include "headrace/format.hpp"
#include "io/byte_stream.hpp"
#include "io/inputs.hpp"

namespace headrace {
namespace {

using namespace std::string_view_literals;

bool starts_as_zip(std::string_view start) {
    return start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
}

/// A workbook is a zip archive, whose first member's name stands in its first header.
bool is_workbook(const Input& input, std::string_view start) {
    constexpr std::size_t name_offset = 30;
    if (!starts_as_zip(start) || start.size() <= name_offset) return false;
    const auto is_first = [&](std::string_view name) { return start.substr(name_offset).starts_with(name); };
    return extension_of(input).starts_with(".xls") ||
           std::ranges::any_of(std::array{"[Content_Types].xml", "_rels/", "docProps/", "xl/", "mimetypeapplication/"},
                               is_first);
}

constexpr auto binary_formats = std::to_array<BuiltInFormat>({
    {Format::parquet, "a Parquet file", "parquet",
     [](const Input& input, std::string_view start) {
         return start.starts_with("PAR1\x15") || (extension_of(input) == ".parquet" && !starts_as_packed(start));
     },
     "application/vnd.apache.parquet"},
    {Format::arrow, "an Arrow file", "parquet",
     [](const Input&, std::string_view start) {
         return start.starts_with("ARROW1\0\0"sv) || start.starts_with("\xFF\xFF\xFF\xFF");
     },
     "application/vnd.apache.arrow.stream"},
    {Format::avro, "an Avro file", nullptr,
     [](const Input&, std::string_view start) { return start.starts_with("Obj\x01"); }, "application/avro"},
    // A reject file is also JSON Lines, which people load to look into it.
    {Format::rejects, "a reject file", nullptr, [](const Input&, std::string_view) { return false; }},
    {Format::xlsx, "a workbook", "archives", is_workbook},
    {Format::zip, "a zip archive", "archives",
     [](const Input&, std::string_view start) { return starts_as_zip(start); }},
    {Format::tar, "a tar archive", "archives",
     [](const Input&, std::string_view start) {
         constexpr std::size_t magic_offset = 257;
         const std::string_view magic = start.substr(std::min(start.size(), magic_offset));
         return magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv);
     }},
});

/// Stands for a format whose library the program has not added.
class MissingFormat final : public Format {
public:
    explicit MissingFormat(const BuiltInFormat& known) : known_(&known) {}

    [[nodiscard]] std::string name() const override { return known_->name; }
    [[nodiscard]] std::shared_ptr<Source> read(std::shared_ptr<const Input> input,
                                               const FormatContext& /*context*/) const override {
        throw Error(
            ErrorCode::usage, fmt::format("{} is {}, which this program does not read", input->name(), known_->title),
            fmt::format("Link headrace::{}, and add {}_format() to the formats.", known_->library, known_->name));
    }

private:
    const BuiltInFormat* known_;
};

template <class Test, class BuiltInTest>
std::shared_ptr<const Format> find_format(const std::vector<std::shared_ptr<const Format>>& added, Test test,
                                          BuiltInTest built_in_test) {
    const auto found = std::find_if(added.rbegin(), added.rend(), [&](const auto& format) { return test(*format); });
    if (found != added.rend()) return *found;
    const auto* known = std::ranges::find_if(binary_formats, built_in_test);
    if (known == binary_formats.end()) return nullptr;
    const auto reader =
        std::find_if(added.rbegin(), added.rend(), [&](const auto& each) { return each->name() == known->name; });
    if (reader != added.rend()) return *reader;
    if (known->library != nullptr) return std::make_shared<MissingFormat>(*known);
    return std::string_view(known->name) == Format::avro ? avro::file_format() : reject_format();
}

}  // namespace

std::span<const BuiltInFormat> built_in_formats() {
    return binary_formats;
}

const BuiltInFormat* built_in_format(std::string_view name) {
    const auto* known = std::ranges::find(binary_formats, name, &BuiltInFormat::name);
    return known != binary_formats.end() ? known : nullptr;
}

void Formats::add(std::shared_ptr<const Format> format) {
    require(format && !format->name().empty(), "a format needs a name");
    added_.push_back(std::move(format));
}

std::shared_ptr<const Format> Formats::named(std::string_view name) const {
    constexpr std::array of_text{Format::automatic, Format::csv,   Format::tsv,
                                 Format::text,      Format::jsonl, Format::json};
    std::shared_ptr<const Format> found = find_format(
        added_, [&](const Format& each) { return each.name() == name; },
        [&](const BuiltInFormat& each) { return each.name == name; });
    require(found || std::ranges::find(of_text, name) != of_text.end(), "there is no `format` " + in_quotes(name));
    return found;
}

std::shared_ptr<const Format> Formats::of_input(const Input& input, std::string_view start) const {
    return find_format(
        added_, [&](const Format& each) { return each.recognises(input, start); },
        [&](const BuiltInFormat& each) { return each.recognises(input, start); });
}

std::shared_ptr<const Format> Formats::of_media_type(std::string_view type) const {
    if (type.empty()) return nullptr;
    return find_format(
        added_, [&](const Format& each) { return each.media_type() == type; },
        [&](const BuiltInFormat& each) { return each.media_type == type; });
}

}  // namespace headrace
