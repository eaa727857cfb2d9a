#pragma once

#include <iconv.h>

#include <memory>
#include <string>

namespace headrace::hudi {

/// Java's text as UTF-8. Half a surrogate pair becomes a question mark, as it does when Java writes it.
[[nodiscard]] inline std::string from_utf16(std::u16string units) {
    const std::unique_ptr<void, decltype(&iconv_close)> converter(iconv_open("UTF-8", "UTF-16LE"), iconv_close);
    std::string text(3 * units.size(), '?');
    char* in = reinterpret_cast<char*>(units.data());
    char* out = text.data();
    std::size_t in_left = 2 * units.size();
    std::size_t out_left = text.size();
    while (in_left > 0 && iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1)) {
        in += 2;
        in_left -= 2;
        ++out;
        --out_left;
    }
    text.resize(text.size() - out_left);
    return text;
}

}  // namespace headrace::hudi
