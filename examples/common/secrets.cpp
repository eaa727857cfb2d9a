#include "common/secrets.hpp"

#include <cstring>
#include <vector>

namespace cli {

char** hide_secret_arguments(int argc, char** argv) {
    static std::vector<std::string> copies(argv, argv + argc);
    static std::vector<char*> pointers;
    for (std::size_t i = 0; i < copies.size(); ++i) {
        pointers.push_back(copies[i].data());
        if (without_secrets(copies[i]) != copies[i]) std::memset(argv[i], '*', copies[i].size());
    }
    pointers.push_back(nullptr);
    return pointers.data();
}

}  // namespace cli
