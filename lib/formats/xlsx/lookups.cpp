#include "formats/xlsx/lookups.hpp"

#include <array>
#include <charconv>
#include <cstring>
#include <limits>
#include <map>
#include <utility>

#include "base/strings.hpp"

namespace headrace::xlsx {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{32} << 20;
/// Excel's own limit is 65,490.
constexpr std::size_t most_styles = 1'000'000;

class StringsReader final : public XmlReader {
public:
    StringsReader(std::unique_ptr<ByteStream> part, Budget& budget, SharedStrings& strings)
        : XmlReader(std::move(part), budget), strings_(&strings) {}

private:
    void on_start(std::string_view element, const Attributes& /*attributes*/) override {
        in_phonetics_ |= element == "rPh";
        if (element == "t" && !in_phonetics_) keep_text(&stored_);
    }

    void on_end(std::string_view element) override {
        in_phonetics_ &= element != "rPh";
        if (element != "si") return;
        append_text(text_, stored_);
        strings_->add(text_);
        stored_.clear();
        text_.clear();
    }

    SharedStrings* strings_;
    std::string stored_;
    std::string text_;
    bool in_phonetics_ = false;  ///< A guide to the pronunciation is no part of the text.
};

class StylesReader final : public XmlReader {
public:
    StylesReader(std::unique_ptr<ByteStream> part, Budget& budget, std::vector<NumberStyle>& styles)
        : XmlReader(std::move(part), budget), styles_(&styles) {}

private:
    void on_start(std::string_view element, const Attributes& attributes) override {
        if (element == "numFmts" || element == "cellXfs") list_ = element;
        const std::uint64_t id = index_in(attributes["numFmtId"]);
        if (element == "numFmt" && list_ == "numFmts") own_[id] = style_of_code(attributes["formatCode"]);
        if (element == "xf" && list_ == "cellXfs")
            styles_->push_back(own_.contains(id) ? own_[id] : style_of_id(id < 256 ? static_cast<int>(id) : 0));
        if (own_.size() + styles_->size() > most_styles) budget().refuse("it has more than 1,000,000 styles");
    }

    void on_end(std::string_view element) override {
        if (element == list_) list_.clear();
    }

    std::vector<NumberStyle>* styles_;
    std::map<std::uint64_t, NumberStyle> own_;
    std::string list_;
};

}  // namespace

std::uint64_t index_in(std::string_view text) {
    std::uint64_t index = std::numeric_limits<std::uint64_t>::max();
    text = trim(text);
    std::from_chars(text.data(), text.data() + text.size(), index);
    return index;
}

void SharedStrings::add(std::string_view text) {
    if (first_.size() + (first_ends_.size() * sizeof(std::uint32_t)) < most_held_bytes) {
        first_ends_.push_back(static_cast<std::uint32_t>(first_.append(text).size()));
        return;
    }
    const auto note_end = [&] {
        const std::uint64_t end = rest_.size();
        rest_ends_.append({reinterpret_cast<const char*>(&end), sizeof end});
    };
    if (rest_ends_.size() == 0) note_end();
    rest_.append(text);
    note_end();
}

bool SharedStrings::append_to(std::string& out, std::uint64_t index) const {
    const std::size_t held = first_ends_.size() - 1;
    if (index < held) {
        out.append(first_, first_ends_[index], first_ends_[index + 1] - first_ends_[index]);
        return true;
    }
    const std::uint64_t ends = rest_ends_.size() / sizeof(std::uint64_t);
    if (ends == 0 || index - held >= ends - 1) return false;
    std::array<std::uint64_t, 2> range{};
    std::memcpy(range.data(), rest_ends_.read((index - held) * sizeof(std::uint64_t), sizeof range).data(),
                sizeof range);
    out += rest_.read(range[0], range[1] - range[0]);
    return true;
}

void Lookups::read_strings(std::unique_ptr<ByteStream> part, Budget& budget, const std::stop_token& stop) {
    StringsReader(std::move(part), budget, strings).read_all(stop);
}

void Lookups::read_styles(std::unique_ptr<ByteStream> part, Budget& budget, const std::stop_token& stop) {
    StylesReader(std::move(part), budget, styles).read_all(stop);
}

}  // namespace headrace::xlsx
