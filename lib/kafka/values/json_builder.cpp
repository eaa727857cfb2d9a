#include "kafka/values/json_builder.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <functional>

#include "headrace/kafka/fault.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t longest_number = 32;

bool needs_escape(char c) {
    return static_cast<unsigned char>(c) < 0x20 || c == '"' || c == '\\';
}

std::string escaped(std::string_view text) {
    std::string json = "\"";
    for (const char c : text) {
        if (!needs_escape(c)) {
            json += c;
        } else {
            json += c >= ' ' ? std::string{'\\', c} : fmt::format("\\u{:04x}", static_cast<int>(c));
        }
    }
    return json + '"';
}

}  // namespace

JsonBuilder::Name::Name(std::string_view name) : plain(name), spelt(escaped(name) + ':') {}

void JsonBuilder::start() {
    size_ = depth_ = 0;
    needs_comma_ = false;
    name_ = {};
    if (!unescaped_.empty()) unescaped_.clear();
    nodes_.assign(1, {.name = {}, .raw = {}, .text = {}, .nodes = 1, .type = Json::Type::array});
}

void JsonBuilder::refuse_size() {
    throw BadMessage(error_class::too_large, fmt::format("it has more than {} values, or {} levels",
                                                         JsonParser::most_values, JsonParser::most_depth));
}

void JsonBuilder::grow(std::size_t bytes) {
    std::vector<char> larger(2 * (size_ + bytes));
    std::memcpy(larger.data(), text_.data(), size_);
    const auto move = [&](std::string_view& view) {
        const std::less_equal<const char*> in_order;
        if (in_order(text_.data(), view.data()) && in_order(view.data(), text_.data() + size_))
            view = {larger.data() + (view.data() - text_.data()), view.size()};
    };
    for (Json& node : nodes_) {
        for (std::string_view* view : {&node.name, &node.raw, &node.text}) move(*view);
    }
    move(name_);
    text_ = std::move(larger);
}

std::string_view JsonBuilder::write_string(std::string_view text) {
    // One more, so that the colon after a name does not move it.
    char* at = room_for(text.size() + 3);
    bool has_escapes = false;
    for (std::size_t i = 0; i < text.size(); ++i) has_escapes |= needs_escape(at[i + 1] = text[i]);
    if (has_escapes) return write(escaped(text));
    at[0] = at[text.size() + 1] = '"';
    size_ += text.size() + 2;
    return {at, text.size() + 2};
}

std::string_view JsonBuilder::content_of(std::string_view raw, std::string_view text) {
    return raw.size() == text.size() + 2 ? raw.substr(1, text.size()) : unescaped_.emplace_back(text);
}

void JsonBuilder::member(std::string_view name) {
    separate();
    name_ = content_of(write_string(name), name);
    write(":");
}

void JsonBuilder::string(std::string_view text) {
    separate();
    const std::string_view raw = write_string(text);
    add(raw, content_of(raw, text), Json::Type::string);
}

void JsonBuilder::integer(std::int64_t value) {
    separate();
    char* at = room_for(longest_number);
    const std::string_view raw(at, std::to_chars(at, at + longest_number, value).ptr);
    size_ += raw.size();
    add(raw, raw, Json::Type::number);
}

template <class Float>
void JsonBuilder::real(Float value) {
    if (!std::isfinite(value)) return string(std::isnan(value) ? "NaN" : (value > 0 ? "Infinity" : "-Infinity"));
    separate();
    char* at = room_for(longest_number);
    const std::string_view raw(at, std::to_chars(at, at + longest_number, value).ptr);
    size_ += raw.size();
    add(raw, raw, Json::Type::number);
}

template void JsonBuilder::real(float);
template void JsonBuilder::real(double);

std::size_t JsonBuilder::open(Json::Type type) {
    if (++depth_ > JsonParser::most_depth) refuse_size();
    scalar(type == Json::Type::object ? "{" : "[", type);
    needs_comma_ = false;
    return nodes_.size() - 1;
}

void JsonBuilder::close(std::size_t opened) {
    write(nodes_[opened].is(Json::Type::object) ? "}" : "]");
    Json& node = nodes_[opened];
    node.raw = node.text = {node.raw.data(), text_.data() + size_};
    node.nodes = static_cast<std::uint32_t>(nodes_.size() - opened);
    needs_comma_ = true;
    --depth_;
}

const Json& JsonBuilder::finish() {
    nodes_[0].nodes = static_cast<std::uint32_t>(nodes_.size());
    return nodes_[0];
}

}  // namespace headrace::kafka
