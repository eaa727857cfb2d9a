#pragma once

#include <exception>
#include <string>
#include <vector>

namespace headrace {

/// Runs a check, which returns what is wrong or nothing, and adds that under the promise that it tests.
template <class Check>
void add_finding(std::vector<std::string>& findings, const std::string& promise, Check check) {
    std::string wrong;
    try {
        wrong = check();
    } catch (const std::exception& error) {
        wrong = std::string("it failed: ") + error.what();
    }
    if (!wrong.empty()) findings.push_back(promise + ", but " + wrong);
}

}  // namespace headrace
