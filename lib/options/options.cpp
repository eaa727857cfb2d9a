#include "headrace/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "headrace/option_values.hpp"

namespace headrace {
namespace {

using namespace option_values;

/// What was given for one option. Each method reads it in one way, or throws.
class OptionValue {
public:
    OptionValue(const Option& option, const GivenOption& given)
        : option_(&option), given_(&given), name_(fmt::format("`{}`", option.name)) {}

    [[nodiscard]] const std::string& text() const { return given_->text; }
    [[nodiscard]] bool flag() const { return boolean_in(name_, text()); }

    [[nodiscard]] const std::string& name(std::string_view wanted = "a name") const {
        if (text().empty()) refuse(wanted);
        return text();
    }

    template <class T>
    [[nodiscard]] T number(std::int64_t least = 0, std::int64_t most = sizeof(T) < sizeof(no_limit)
                                                                           ? std::numeric_limits<std::int32_t>::max()
                                                                           : no_limit) const {
        return static_cast<T>(number_in(name_, text(), least, most));
    }

    [[nodiscard]] std::chrono::milliseconds seconds() const {
        double seconds = -1;
        const char* last = text().data() + text().size();
        if (std::from_chars(text().data(), last, seconds).ptr != last || std::isnan(seconds) || seconds < 0 ||
            seconds > 1e9)
            refuse("a number of seconds");
        return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
    }

    template <class T>
    [[nodiscard]] T choice(const Choices<T>& choices) const {
        return choice_in(name_, text(), choices);
    }

    /// One character, or a word for one.
    [[nodiscard]] char character(const Choices<char>& words) const {
        return text().size() == 1 ? text()[0] : choice(words);
    }

    void add_names(std::vector<std::string>& into) const {
        const std::vector<std::string> names = given_->parts.empty() ? items_of(text()) : given_->parts;
        if (names.empty() || std::ranges::any_of(names, &std::string::empty)) refuse("names with commas between");
        into.insert(into.end(), names.begin(), names.end());
    }

    /// The name may hold an equals sign, unless the value is SQL, which may.
    void add_pair(std::map<std::string, std::string>& into, bool is_sql = false) const {
        std::vector<std::string> pair = given_->parts;
        if (const std::size_t equals = is_sql ? text().find('=') : text().rfind('=');
            pair.empty() && equals != std::string::npos && equals > 0)
            pair = {std::string(trim(text().substr(0, equals), is_sql ? " " : "")), text().substr(equals + 1)};
        if (pair.size() != 2 || pair[1].empty()) refuse(option_->value);
        if (!into.emplace(pair[0], pair[1]).second) refuse("each name once");
    }

    /// The sink checks the numbers.
    [[nodiscard]] PortRange ports() const {
        PortRange ports;
        const char* last = text().data() + text().size();
        const auto [dash, error] = std::from_chars(text().data(), last, ports.start);
        if (error != std::errc() || dash == last || *dash != '-' ||
            std::from_chars(dash + 1, last, ports.end) != std::from_chars_result{last, std::errc()})
            refuse("two ports, as in 40000-41000");
        return ports;
    }

private:
    [[noreturn]] void refuse(std::string_view wanted) const { refuse_value(name_, wanted, text()); }

    const Option* option_;
    const GivenOption* given_;
    std::string name_;
};

struct Entry {
    Option option;
    void (*read)(const OptionValue& in, LoadOptions& out);
};

using In = const OptionValue&;
using Out = LoadOptions&;
using enum Option::Group;
using enum Option::Kind;

NewFilesOptions& new_files_of(Out out) {
    return out.new_files ? *out.new_files : out.new_files.emplace();
}

// A new option is one entry here. The command then has its flag, and Python its keyword.
// clang-format off
constexpr auto entries = std::to_array<Entry>({
    {{"target", target, text, "TABLE", "The table, as SQL would name it"},
     [](In in, Out out) { out.postgres.target.table = in.name(); }},
    {{"db", target, text, "DSN", "A libpq URI or conninfo string; PG* variables and .pgpass work"},
     [](In in, Out out) { out.postgres.db = in.text(); }},
    {{"create", target, flag, "", "Make the table from the input's names and types if it is missing"},
     [](In in, Out out) { out.postgres.target.create = in.flag(); }},
    {{"rename", target, pairs, "SRC=DST", "Load field SRC, or the JSON key a.b, into column DST; repeatable"},
     [](In in, Out out) { in.add_pair(out.postgres.target.rename); }},
    {{"skip", target, texts, "FIELD", "Leave this field out; repeatable"},
     [](In in, Out out) { out.postgres.target.skip.push_back(in.text()); }},
    {{"set", target, pairs, "COL=SQL", "Give a column the value of an expression over the row; repeatable"},
     [](In in, Out out) { in.add_pair(out.postgres.target.set, true); }},
    {{"where", target, text, "SQL", "Load only the rows that meet this condition"},
     [](In in, Out out) { out.postgres.target.where = in.name("a condition"); }},
    {{"file_column", target, text, "COL", "Give a column the name of each row's file"},
     [](In in, Out out) { out.postgres.target.file_column = in.name(); }},
    {{"new_fields", target, text, "ignore|fail|add", "What becomes of a field with no column; add also widens types"},
     [](In in, Out out) {
         out.postgres.target.new_fields = in.choice<NewFields>({{"ignore", NewFields::ignore}, {"fail", NewFields::fail}, {"add", NewFields::add}});
     }},
    {{"max_new_columns", target, number, "N", "The most columns that one load may add (default: 100)"},
     [](In in, Out out) { out.postgres.target.max_new_columns = in.number<std::size_t>(); }},
    {{"column_type", target, pairs, "COL=TYPE", "The type of a column that the load makes; repeatable"},
     [](In in, Out out) { in.add_pair(out.postgres.target.column_type); }},
    {{"replace", target, flag, "", "Replace the table's rows with the input's; readers see the old ones until the commit"},
     [](In in, Out out) { if (in.flag()) out.postgres.target.mode = LoadMode::replace; }},
    {{"replace_partitions", target, flag, "", "The same, for just the partitions that the input has rows for"},
     [](In in, Out out) { if (in.flag()) out.postgres.target.mode = LoadMode::replace_partitions; }},
    {{"sync", target, flag, "", "Make the table equal to the input, by writing only the differences"},
     [](In in, Out out) { if (in.flag()) out.postgres.target.mode = LoadMode::sync; }},
    {{"sync_where", target, text, "SQL", "With --sync, delete only rows that meet this condition"},
     [](In in, Out out) { out.postgres.target.sync_where = in.name("a condition"); }},
    {{"upsert_key", target, names, "COL", "Update the rows whose key is there already; repeat for a longer key"},
     [](In in, Out out) { in.add_names(out.postgres.target.upsert_key); }},
    {{"on_conflict", target, text, "replace|merge|deduplicate|skip", "merge keeps a value where the new is NULL; skip inserts only new keys"},
     [](In in, Out out) { out.postgres.target.on_conflict = in.choice(conflict_policies()); }},
    {{"deduplicate_key", target, names, "COL", "Like --upsert-key, but only fill in columns that are NULL"},
     [](In in, Out out) {
         in.add_names(out.postgres.target.upsert_key);
         out.postgres.target.on_conflict = OnConflict::deduplicate;
     }},
    {{"newest_by", target, text, "COL", "Upsert, and keep for each key the row with the greatest value in COL"},
     [](In in, Out out) { out.postgres.target.newest_by = in.name(); }},
    {{"init_sql", target, text, "SQL", "Run once before the load; it may create the table"},
     [](In in, Out out) { out.postgres.init_sql = in.text(); }},
    {{"finalize_sql", target, text, "SQL", "Run once after a successful load"},
     [](In in, Out out) { out.postgres.finalize_sql = in.text(); }},
    {{"no_analyze", target, flag, "", "Do not run ANALYZE after a load that changes much of the table"},
     [](In in, Out out) { out.postgres.analyze = !in.flag(); }},

    {{"format", input, text, "csv|tsv|text|jsonl|json|parquet|avro|arrow|xlsx|rejects", "Default: by the content"},
     [](In in, Out out) { out.file.format = ascii_lower(in.name()); }},
    {{"delimiter", input, text, "S", "One or more characters, or tab (default: by the content)"},
     [](In in, Out out) { out.file.delimiter = in.text() == "\\t" || ascii_lower(in.text()) == "tab" ? "\t" : in.text(); }},
    {{"quote", input, text, "C", "What encloses fields: a character, double, single or none"},
     [](In in, Out out) { out.file.quote = in.character({{"double", '"'}, {"single", '\''}, {"none", '\0'}}); }},
    {{"escape", input, text, "C", "What stands before a quote inside a field: backslash or quote"},
     [](In in, Out out) { out.file.escape = in.character({{"backslash", '\\'}, {"quote", '"'}}); }},
    {{"header", input, flag, "", "There is a header (default: by the content)"},
     [](In in, Out out) { out.file.header = in.flag(); }},
    {{"no_header", input, flag, "", "There is none"},
     [](In in, Out out) { if (in.flag()) out.file.header = false; }},
    {{"skip_lines", input, number, "N", "Skip N lines before the header or the first row"},
     [](In in, Out out) { out.file.skip_lines = in.number<std::size_t>(0, 1'000'000); }},
    {{"comment", input, text, "S", "Lines that start with S are comments"},
     [](In in, Out out) { out.file.comment = in.text(); }},
    {{"keep_lines", input, flag, "", "Load empty rows, totals and the like as rows"},
     [](In in, Out out) { out.file.keep_lines = in.flag(); }},
    {{"null_as", input, texts, "S", "An unquoted field that means NULL; repeatable (default: empty; \\N in text)"},
     [](In in, Out out) { out.file.null_as.words.push_back(in.text()); }},
    {{"quoted_nulls", input, flag, "", "Fields that mean NULL do so also in quotes"},
     [](In in, Out out) { out.file.quoted_nulls = in.flag(); }},
    {{"trim", input, flag, "", "Drop the spaces around each field (default: if all fields have them)"},
     [](In in, Out out) { out.file.trim = in.flag(); }},
    {{"no_trim", input, flag, "", "Keep them"},
     [](In in, Out out) { if (in.flag()) out.file.trim = false; }},
    {{"encoding", input, text, "NAME", "Such as LATIN1 or WIN1252 (default: by the byte order mark, or UTF8)"},
     [](In in, Out out) { out.file.encoding = in.text(); }},
    {{"sheet", input, text, "NAME", "The sheet of a workbook, or its number (default: the only one that fits)"},
     [](In in, Out out) { out.file.sheet = in.name(); }},
    {{"json_path", input, text, "PATH", "Where a JSON document has its rows, as in data.items"},
     [](In in, Out out) { out.file.json_path = in.name("a path"); }},
    {{"members", input, text, "PATTERN", "Read only these files of an archive, as in *.csv"},
     [](In in, Out out) { out.file.members = in.name("a pattern"); }},
    {{"max_row_bytes", input, number, "N", "The longest row (default: 64 MiB)"},
     [](In in, Out out) { out.file.max_row_bytes = in.number<std::size_t>(); }},
    {{"max_json_depth", input, number, "N", "The deepest nesting in JSON Lines (default: 1000)"},
     [](In in, Out out) { out.file.max_json_depth = in.number<std::size_t>(); }},
    {{"max_expansion", input, number, "N", "How many times its size a file may unpack to (default: 1000; 0: any)"},
     [](In in, Out out) { out.file.max_expansion = in.number<std::uint64_t>(); }},

    {{"new_files", new_files, flag, "", "Load each file once: only those that the table has not had yet"},
     [](In in, Out out) { if (in.flag()) new_files_of(out); }},
    {{"follow", new_files, flag, "", "The same, and keep looking for more until interrupted"},
     [](In in, Out out) { if (in.flag()) new_files_of(out).follow = true; }},
    {{"quiet_period", new_files, seconds, "SECONDS", "Load a file only once it has been unchanged for this long (default: 2)"},
     [](In in, Out out) { new_files_of(out).quiet_period = in.seconds(); }},
    {{"poll_interval", new_files, seconds, "SECONDS", "The least time between two checks for new files (default: 1)"},
     [](In in, Out out) { new_files_of(out).poll_interval = in.seconds(); }},

    {{"time_format", values, text, "raw|unix-second|unix-ms|unix-us|unix-nano", "The unit of numbers in timestamp columns (default: raw)"},
     [](In in, Out out) { out.postgres.time_format = in.choice(time_formats()); }},
    {{"timezone", values, text, "ZONE", "The zone of times that name none (default: the session's)"},
     [](In in, Out out) { out.postgres.timezone = in.text(); }},
    {{"date_order", values, text, "ymd|dmy|mdy", "How to read 03/04/2024 (default: inferred from the column's other dates)"},
     [](In in, Out out) {
         out.postgres.date_order = in.choice<DateOrder>({{"ymd", DateOrder::ymd}, {"dmy", DateOrder::dmy}, {"mdy", DateOrder::mdy}});
     }},
    {{"decimal_comma", values, flag, "", "Numbers are written as 1.234,5"},
     [](In in, Out out) { out.postgres.decimal_comma = in.flag(); }},
    {{"column_format", values, pairs, "COL=FORMAT", "For one column: decimal-comma, dmy, unix-ms, %d.%m.%Y, raw and so on"},
     [](In in, Out out) { in.add_pair(out.postgres.target.column_format); }},

    {{"max_errors", safety, number, "N|unlimited", "Set up to N bad rows aside, and load the rest (default: 0)"},
     [](In in, Out out) {
         out.job.max_errors = in.text() == "unlimited" ? std::numeric_limits<std::uint64_t>::max() : in.number<std::uint64_t>();
     }},
    {{"min_rows", safety, number, "N", "Fail with fewer good rows than N (default: 1 to replace or sync, else 0)"},
     [](In in, Out out) { out.postgres.min_rows = in.number<std::uint64_t>(); }},
    {{"label", safety, text, "NAME", "Make the load repeatable: a second run loads only what is missing"},
     [](In in, Out out) { out.job.label = in.name(); }},
    {{"commit_every", safety, number, "N", "Commit each connection after N rows (default: all at the end)"},
     [](In in, Out out) { out.job.commit_every = in.number<std::uint64_t>(1); }},
    {{"retry_count", safety, number, "N", "Retries after a lost connection or a timeout (default: 3)"},
     [](In in, Out out) { out.job.retry_count = in.number<unsigned>(); }},
    {{"timeout", safety, seconds, "SECONDS", "The longest wait for one answer from the server (default: none)"},
     [](In in, Out out) { out.postgres.timeout = in.seconds(); }},

    {{"parallel", running, number, "N", "Streams, each with a connection (default: one a core, from 2 to 8)"},
     [](In in, Out out) { out.job.parallel = in.number<std::size_t>(1, most_slots); }},
    {{"max_connections", running, number, "N", "The most connections that carry rows"},
     [](In in, Out out) { out.postgres.max_connections = in.number<std::size_t>(1); }},
    {{"log_frequency", running, number, "N", "Log each stream's total every N rows"},
     [](In in, Out out) { out.job.log_frequency = in.number<std::uint64_t>(); }},
    {{"trace_level", running, number, "N", "From 0 (off) to 9: 1 the plan, 3 transactions, 5 statements"},
     [](In in, Out out) { out.postgres.trace_level = in.number<int>(0, 9); }},
    {{"catalog", running, flag, "", "Record the load and its bad rows in the schema matrixgate_internal"},
     [](In in, Out out) { out.postgres.catalog = in.flag(); }},

    {{"route", cluster, text, "auto|segments|coordinator", "Whether segments pull the rows, or COPY takes them (default: auto)"},
     [](In in, Out out) {
         out.postgres.route = in.choice<Route>({{"auto", Route::automatic}, {"segments", Route::segments}, {"coordinator", Route::coordinator}});
     }},
    {{"port_range", cluster, text, "A-B", "Ports for an MPP database's segments; B is excluded (default: 40000-41000)"},
     [](In in, Out out) { out.postgres.port_range = in.ports(); }},
    {{"advertise_address", cluster, text, "HOST", "Where segments reach this machine (default: as the coordinator sees it)"},
     [](In in, Out out) { out.postgres.advertise_address = in.text(); }},
    {{"hosts", cluster, names, "HOST[:PORT],...", "Spread the connections over these (default: Citus's nodes)"},
     [](In in, Out out) { in.add_names(out.postgres.hosts); }},

    {{"commit_interval", stream, seconds, "SECONDS", "Commit each connection once its oldest row has waited this long"},
     [](In in, Out out) { out.job.commit_interval = in.seconds(); }},
    {{"auto_tune", stream, flag, "", "Find the number of slots from the measured throughput"},
     [](In in, Out out) { out.job.auto_tune = in.flag(); }},
    {{"changes", stream, flag, "", "Apply inserts, updates and deletes by each table's key"},
     [](In in, Out out) { if (in.flag() && !out.postgres.changes) out.postgres.changes.emplace(); }},
    {{"skip_missing_rows", stream, flag, "", "Drop a partial update that finds no row"},
     [](In in, Out out) { if (in.flag()) out.postgres.changes.emplace().skip_missing_rows = true; }},
});
// clang-format on

constexpr auto listed_options = [] {
    std::array<Option, entries.size()> options{};
    std::ranges::transform(entries, options.begin(), &Entry::option);
    return options;
}();

void check_combination(std::span<const GivenOption> given, const LoadOptions& options) {
    const Target& table = options.postgres.target;
    const auto has = [&](std::string_view name) {
        const Option* option = find_option(name);
        return std::ranges::any_of(given, [&](const GivenOption& each) {
            return find_option(each.name) == option && (option->kind != flag || OptionValue(*option, each).flag());
        });
    };
    for (const auto& [one, other] :
         {std::pair("header", "no_header"), std::pair("trim", "no_trim"), std::pair("upsert_key", "deduplicate_key"),
          std::pair("replace", "sync"), std::pair("replace", "replace_partitions"),
          std::pair("replace_partitions", "sync")})
        require(!has(one) || !has(other), fmt::format("`{}` and `{}` exclude each other", one, other));
    if (options.file.format == Format::rejects && table.mode != LoadMode::append) {
        throw Error(ErrorCode::usage, "a replace or a sync from a reject file would delete the rows that did load",
                    "Load the rejects without that option. To update rows that are there, use `upsert_key` with "
                    "`on_conflict` \"replace\".");
    }
    if (options.file.format == Format::rejects && has("upsert_key") && !has("on_conflict") && !has("newest_by")) {
        throw Error(
            ErrorCode::usage,
            "a rejected row could overwrite a newer one with its key, from later in its input or from a later load",
            "Say which wins: give `newest_by`, or `on_conflict` \"skip\" for the stored row, or `on_conflict` "
            "\"replace\" for the rejected one.");
    }
    require(!has("quiet_period") || has("new_files") || has("follow"), "`quiet_period` needs `new_files`");
    require(!has("poll_interval") || has("follow"), "`poll_interval` needs `follow`");
    const bool takes_primary_key = table.on_conflict == OnConflict::skip || !table.newest_by.empty();
    require(!has("on_conflict") || has("upsert_key") || (takes_primary_key && !has("deduplicate_key")),
            "`on_conflict` needs `upsert_key`");
}

}  // namespace

std::span<const Option> all_options() {
    return listed_options;
}

const Option* find_option(std::string_view name) {
    std::string wanted(name);
    std::ranges::replace(wanted, '-', '_');
    const auto* found = std::ranges::find(listed_options, wanted, &Option::name);
    return found != listed_options.end() ? found : nullptr;
}

std::vector<const Option*> options_in(std::string_view remedy) {
    std::vector<const Option*> named;
    for (const Option& option : listed_options) {
        if (remedy.find(fmt::format("`{}`", option.name)) != std::string_view::npos) named.push_back(&option);
    }
    return named;
}

LoadOptions read_options(std::span<const GivenOption> given) {
    LoadOptions options;
    for (const GivenOption& each : given) {
        const Option* option = find_option(each.name);
        require(option != nullptr, "there is no option " + in_quotes(each.name));
        entries.at(static_cast<std::size_t>(option - listed_options.data())).read(OptionValue(*option, each), options);
    }
    check_combination(given, options);
    return options;
}

}  // namespace headrace
