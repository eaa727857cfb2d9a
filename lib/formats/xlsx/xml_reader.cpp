#include "formats/xlsx/xml_reader.hpp"

#include <expat.h>
#include <fmt/format.h>

#include <utility>

#include "base/waiting.hpp"
#include "io/byte_stream.hpp"

namespace headrace::xlsx {
namespace {

/// Small, since each few bytes of a sheet may stand for a long shared string.
constexpr int xml_block = 16 << 10;
constexpr int most_xml_depth = 100;
constexpr std::size_t longest_tag = std::size_t{16} << 20;
/// Excel's own limit is 32,767 characters.
constexpr std::size_t longest_cell = std::size_t{256} << 10;

std::string_view without_prefix(const char* name) {
    const char* end = name;
    for (; *end != '\0'; ++end) {
        if (*end == ':') name = end + 1;
    }
    return {name, end};
}

}  // namespace

void Budget::spend(std::size_t bytes) {
    check_expansion(name, size, made += bytes, max_expansion);
}

void Budget::refuse(std::string_view why) const {
    throw Error(ErrorCode::input, fmt::format("{} cannot be read as a workbook: {}", name, why));
}

std::string_view Attributes::operator[](std::string_view name) const {
    for (const char** pair = pairs_; *pair != nullptr; pair += 2) {
        if (without_prefix(pair[0]) == name) return pair[1];
    }
    return {};
}

template <class Call>
void XmlReader::from_library(void* self, Call call) noexcept {
    auto& reader = *static_cast<XmlReader*>(self);
    if (reader.failure_) return;
    try {
        reader.bytes_in_tag_ = 0;
        call(reader);
    } catch (...) {
        reader.failure_ = std::current_exception();
        XML_StopParser(reader.parser_.get(), XML_FALSE);
    }
}

XmlReader::XmlReader(std::unique_ptr<ByteStream> bytes, Budget& budget)
    : bytes_(std::move(bytes)), budget_(&budget), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetStartElementHandler(parser_.get(), [](void* self, const char* name, const char** attributes) {
        from_library(self, [&](XmlReader& reader) {
            if (++reader.depth_ > most_xml_depth) reader.budget_->refuse("its XML is nested too deep");
            reader.on_start(without_prefix(name), Attributes(attributes));
        });
    });
    XML_SetEndElementHandler(parser_.get(), [](void* self, const char* name) {
        from_library(self, [&](XmlReader& reader) {
            --reader.depth_;
            reader.text_ = nullptr;
            reader.on_end(without_prefix(name));
        });
    });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int size) {
        from_library(self, [&](XmlReader& reader) {
            if (reader.text_ != nullptr &&
                reader.text_->append(text, static_cast<std::size_t>(size)).size() > longest_cell)
                reader.budget_->refuse("a cell has more than 256 KiB");
        });
    });
    // No workbook has one, and its entities could unpack to any size.
    XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* self, const char*, const char*, const char*, int) {
        from_library(self, [](const XmlReader& reader) { reader.budget_->refuse("its XML has a DOCTYPE"); });
    });
}

XmlReader::~XmlReader() = default;

bool XmlReader::read_block(const std::stop_token& stop) {
    if (has_ended_) return false;
    if (stop.stop_requested()) throw_cancelled();
    auto* room = static_cast<char*>(XML_GetBuffer(parser_.get(), xml_block));
    if (room == nullptr) throw std::bad_alloc();
    const std::size_t count = bytes_->read({room, xml_block}, {.stop = stop}).value_or(0);
    budget_->spend(count);
    if ((bytes_in_tag_ += count) > longest_tag) budget_->refuse("its XML has a tag of more than 16 MiB");
    has_ended_ = count == 0;
    if (XML_ParseBuffer(parser_.get(), static_cast<int>(count), has_ended_ ? 1 : 0) == XML_STATUS_OK)
        return !has_ended_;
    if (failure_) std::rethrow_exception(failure_);
    budget_->refuse(fmt::format("its XML is damaged: {}", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
}

void XmlReader::read_all(const std::stop_token& stop) {
    while (read_block(stop)) {
    }
}

}  // namespace headrace::xlsx
