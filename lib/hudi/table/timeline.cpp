#include "hudi/table/timeline.hpp"

#include "base/strings.hpp"

namespace headrace::hudi {
namespace {

bool is_one_of(std::string_view action, std::initializer_list<std::string_view> actions) {
    return std::ranges::find(actions, action) != actions.end();
}

}  // namespace

Timeline::Timeline(const Storage& storage, int layout) {
    const std::string folder = layout == 1 ? ".hoodie" : ".hoodie/timeline";
    std::set<std::string> savepoints;
    for (const Storage::Entry& entry : storage.list(folder)) {
        const std::size_t dot = entry.name.find('.');
        const std::string times = entry.name.substr(0, dot);
        const std::string instant = times.substr(0, times.find('_'));
        if (entry.is_folder || dot == std::string::npos || !is_digits(instant)) continue;
        const std::string state = entry.name.substr(dot + 1);
        const std::string action = state.substr(0, state.find('.'));
        const std::string path = path_in(folder, entry.name);
        if (is_one_of(state, {"commit", "deltacommit", "replacecommit"})) {
            commits[instant] = {instant, times.substr(times.find('_') + 1), path, entry.modified};
        } else if (state == "clean" || (state == "clean.requested" && !cleans.contains(instant))) {
            cleans[instant] = path;
        } else if (action == "savepoint") {
            savepoints.insert(instant);
        } else if (is_one_of(action, {"inflight", "commit", "deltacommit", "replacecommit", "compaction",
                                      "logcompaction", "clustering"})) {
            pending.insert(instant);
        }
    }
    std::erase_if(pending, [&](const std::string& instant) { return commits.contains(instant); });
    if (!pending.empty()) start = *pending.begin();
    for (const auto& [instant, commit] : commits) {
        if (!savepoints.contains(instant) && (start.empty() || instant < start)) start = instant;
    }
    if (start.empty() && !commits.empty()) start = commits.rbegin()->first;
}

Snapshot Timeline::snapshot(const std::string& until) const {
    std::vector<std::string> instants;
    for (const auto& [instant, commit] : commits) {
        if (until.empty() || instant <= until) instants.push_back(instant);
    }
    return earlier(instants, until.empty() ? start : std::min(start, until + '!'));
}

Snapshot Timeline::earlier(const std::vector<std::string>& instants, const std::string& archived_before) const {
    Snapshot snapshot{.instants = {instants.begin(), instants.end()}, .archived_before = archived_before};
    // A clock that was put back gives instants that are old, but not archived.
    snapshot.excluded.insert(pending.begin(), pending.end());
    for (const auto& [instant, commit] : commits) snapshot.excluded.insert(instant);
    return snapshot;
}

}  // namespace headrace::hudi
