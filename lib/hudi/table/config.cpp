#include "hudi/table/config.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "headrace/option_values.hpp"
#include "hudi/faults.hpp"

namespace headrace::hudi {
namespace {

Properties properties_in(const Storage& storage, const std::string& path) {
    try {
        return in_file(path, [&] { return parse_properties(storage.read(path)); });
    } catch (const Cleaned&) {
        return {};
    }
}

}  // namespace

Properties properties_of(const Storage& storage) {
    // While the backup is there, the file itself may be partly written. Hudi removes the backup last.
    for (int look = 0; look < 2; ++look) {
        Properties current = properties_in(storage, ".hoodie/hoodie.properties");
        Properties old = properties_in(storage, ".hoodie/hoodie.properties.backup");
        const auto is_kept = [&](const auto& entry) { return current.contains(entry.first); };
        if (!current.empty() && std::ranges::all_of(old, is_kept)) return current;
        if (!old.empty()) return old;
    }
    refuse(storage.location() + " is not a Hudi table: it has no .hoodie/hoodie.properties",
           "Give the folder that holds .hoodie.");
}

Config::Config(Properties all) : properties(std::move(all)) {
    const std::string number = value("table.version");
    if (number.size() != 1 || std::string_view("345689").find(number) == std::string_view::npos)
        refuse("the table version " + (number.empty() ? "0" : number) + " is not supported; 3 to 6, 8 and 9 are");
    version = std::stoi(number);
    const std::string timeline = value("timeline.layout.version");
    if (!timeline.empty() && timeline != "1" && timeline != "2")
        refuse("the timeline layout " + timeline + " is not supported");
    layout = timeline.empty() ? (version < first_of_hudi_1 ? 1 : 2) : std::stoi(timeline);

    const auto require = [&](std::string_view name, std::initializer_list<std::string_view> allowed) {
        const std::string found = value(name);
        if (!found.empty() && std::ranges::find(allowed, ascii_lower(found)) == allowed.end())
            refuse("a table with hoodie." + std::string(name) + "=" + found + " is not supported");
    };
    require("table.type", {"copy_on_write", "merge_on_read"});
    require("table.base.file.format", {"parquet"});
    require("table.format", {"native"});
    require("bootstrap.base.path", {});

    key_fields = option_values::items_of(value("table.recordkey.fields"));
    ordering_fields = option_values::items_of(value("table.ordering.fields"));
    if (ordering_fields.empty()) ordering_fields = option_values::items_of(value("table.precombine.field"));
    for (const std::string& field : option_values::items_of(value("table.partition.fields")))
        partition_fields.push_back(field.substr(0, field.find(':')));
    payload_class = value("compaction.payload.class");
    has_meta_fields = ascii_lower(value("populate.meta.fields")) != "false";
    drops_partition_fields = ascii_lower(value("datasource.write.drop.partition.columns")) == "true";
}

std::string Config::value(std::string_view name) const {
    const auto found = properties.find("hoodie." + std::string(name));
    return found != properties.end() ? std::string(trim(found->second)) : "";
}

Merging Config::merging() const {
    const auto unsupported = [](const std::string& what) {
        refuse("log files cannot be merged under " + what + ": that is not supported",
               "Compact the table first: file slices without log files can be read.");
    };
    if (const std::string mode = value("table.partial.update.mode"); !mode.empty() && mode != "NONE")
        unsupported("hoodie.table.partial.update.mode=" + mode);
    if (const auto own = properties.lower_bound("hoodie.record.merge.property.");
        own != properties.end() && own->first.starts_with("hoodie.record.merge.property."))
        unsupported(own->first);

    const Merging by_event_time = ordering_fields.empty() ? Merging::by_commit_time : Merging::by_event_time;
    const std::string mode = value("record.merge.mode");
    if (mode == "COMMIT_TIME_ORDERING") return Merging::by_commit_time;
    if (mode == "EVENT_TIME_ORDERING") return by_event_time;
    if (!mode.empty())
        unsupported("the merge mode " + mode + (payload_class.empty() ? "" : ", with the class " + payload_class));
    const std::string models = "org.apache.hudi.common.model.";
    if (payload_class == models + "OverwriteWithLatestAvroPayload")
        return version >= first_of_hudi_1 || ordering_fields.empty() ? Merging::by_commit_time
                                                                     : Merging::by_event_time_in_logs;
    if (!payload_class.empty() && payload_class != models + "DefaultHoodieRecordPayload" &&
        payload_class != models + "EventTimeAvroPayload")
        unsupported("the payload class " + payload_class);
    return by_event_time;
}

}  // namespace headrace::hudi
