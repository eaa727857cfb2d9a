#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "headrace/input.hpp"

struct XML_ParserStruct;

namespace headrace::xlsx {

/// Counts what the parts of one workbook unpack to.
struct Budget {
    std::string name{};  ///< Of the workbook.
    std::uint64_t size = 0;
    std::uint64_t max_expansion = 0;
    std::uint64_t made = 0;

    void spend(std::size_t bytes);
    [[noreturn]] void refuse(std::string_view why) const;
};

/// The attributes of one element.
class Attributes {
public:
    explicit Attributes(const char** pairs) : pairs_(pairs) {}
    /// By its name without a prefix. Empty if it is missing.
    [[nodiscard]] std::string_view operator[](std::string_view name) const;

private:
    const char** pairs_;
};

/// Reads one XML part a block at a time, and tells the class that derives from it what the block holds.
/// Names come without their prefixes. The budget must outlive it.
class XmlReader {
public:
    XmlReader(std::unique_ptr<ByteStream> bytes, Budget& budget);
    XmlReader(const XmlReader&) = delete;
    XmlReader& operator=(const XmlReader&) = delete;
    virtual ~XmlReader();

    /// Returns false once the part has ended. Throws Error.
    bool read_block(const std::stop_token& stop);
    void read_all(const std::stop_token& stop);

protected:
    virtual void on_start(std::string_view element, const Attributes& attributes) = 0;
    virtual void on_end(std::string_view /*element*/) {}

    /// Adds the text that comes from now on to that string. Null stops that.
    void keep_text(std::string* into) { text_ = into; }
    [[nodiscard]] Budget& budget() const { return *budget_; }

private:
    template <class Call>
    static void from_library(void* self, Call call) noexcept;

    std::unique_ptr<ByteStream> bytes_;
    Budget* budget_;
    std::unique_ptr<XML_ParserStruct, void (*)(XML_ParserStruct*)> parser_;
    std::exception_ptr failure_;
    std::string* text_ = nullptr;
    int depth_ = 0;
    std::size_t bytes_in_tag_ = 0;
    bool has_ended_ = false;
};

}  // namespace headrace::xlsx
