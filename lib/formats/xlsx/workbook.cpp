#include "formats/xlsx/workbook.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "base/strings.hpp"
#include "formats/archives/archive_reader.hpp"
#include "formats/xlsx/sheet_text.hpp"
#include "headrace/error.hpp"

namespace headrace::xlsx {
namespace {

constexpr std::size_t most_links = 10'000;
constexpr std::size_t longest_link = 1000;

/// For a part of which only the attributes matter.
class ElementReader final : public XmlReader {
public:
    using Take = std::function<void(std::string_view element, const Attributes& attributes)>;

    ElementReader(std::unique_ptr<ByteStream> part, Budget& budget, Take take)
        : XmlReader(std::move(part), budget), take_(std::move(take)) {}

private:
    void on_start(std::string_view element, const Attributes& attributes) override { take_(element, attributes); }

    Take take_;
};

}  // namespace

Workbook::Workbook(std::shared_ptr<const Input> input, std::uint64_t max_expansion, const std::stop_token& stop)
    : input_(std::move(input)),
      budget_{.name = input_->name(), .size = input_->size().value(), .max_expansion = max_expansion} {
    const std::vector<Link> documents = links_of("", stop);
    const auto main = std::ranges::find(documents, "officeDocument", &Link::kind);
    if (main == documents.end() || main->part.ends_with(".bin"))
        throw Error(ErrorCode::input, budget_.name + " is a spreadsheet of another kind than xlsx", "Save it as xlsx.");
    const std::vector<Link> links = links_of(main->part, stop);
    ElementReader(part(main->part, stop), budget_, [&](std::string_view element, const Attributes& attributes) {
        if (element == "workbookPr")
            lookups_.counts_from_1904 |= attributes["date1904"] == "1" || attributes["date1904"] == "true";
        if (element == "calcPr") lookups_.awaits_calculation = attributes["fullCalcOnLoad"] == "1";
        if (element != "sheet") return;
        const auto link = std::ranges::find(links, attributes["id"], &Link::id);
        if (link == links.end() || sheets_.size() == most_links) budget_.refuse("a sheet is missing");
        if (link->kind != "worksheet") return;
        sheets_.push_back({.name = std::string(attributes["name"].substr(0, longest_link)),
                           .part = link->part,
                           .is_hidden = attributes["state"].ends_with("idden")});
    }).read_all(stop);
    if (sheets_.empty()) budget_.refuse("it has no sheet");
    if (const auto link = std::ranges::find(links, "styles", &Link::kind); link != links.end())
        lookups_.read_styles(part(link->part, stop), budget_, stop);
    if (const auto link = std::ranges::find(links, "sharedStrings", &Link::kind); link != links.end())
        lookups_.read_strings(part(link->part, stop), budget_, stop);
}

std::unique_ptr<ByteStream> Workbook::part(const std::string& path, const std::stop_token& stop) const {
    auto archive = std::make_shared<ArchiveReader>(input_, ArchiveReader::Kind::zip, stop);
    while (const std::optional<std::string> member = archive->next(stop)) {
        if (equal_in_any_case(trim(*member, "/"), path)) return member_stream(std::move(archive));
        if (*member == "mimetype")
            throw Error(ErrorCode::input, budget_.name + " is an OpenDocument spreadsheet",
                        "Save it as xlsx, or as CSV.");
    }
    budget_.refuse("it has no " + printable(path, 200));
}

std::vector<Workbook::Link> Workbook::links_of(const std::string& path, const std::stop_token& stop) {
    const std::filesystem::path from = path;
    std::vector<Link> links;
    const std::string list = from.parent_path() / "_rels" / (from.filename().string() + ".rels");
    ElementReader(part(list, stop), budget_, [&](std::string_view element, const Attributes& attributes) {
        if (element != "Relationship") return;
        if (links.size() == most_links) budget_.refuse("it has more than 10,000 parts");
        const std::string_view type = attributes["Type"];
        const std::filesystem::path target = from.parent_path() / attributes["Target"].substr(0, longest_link);
        links.push_back({.id = std::string(attributes["Id"].substr(0, longest_link)),
                         .kind = std::string(type.substr(type.rfind('/') + 1, longest_link)),
                         .part = target.lexically_normal().relative_path()});
    }).read_all(stop);
    return links;
}

std::unique_ptr<ByteStream> Workbook::open(const Sheet& sheet, const std::stop_token& stop) {
    return sheet_text(part(sheet.part, stop), lookups_, budget_);
}

}  // namespace headrace::xlsx
