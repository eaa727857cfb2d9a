#include "postgres/mpp/cluster.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/require.hpp"
#include "base/strings.hpp"
#include "postgres/client/connect.hpp"

namespace headrace::pg {
namespace {

/// A client on the coordinator's own machine is seen at an address that other machines cannot use.
constexpr const char* how_to_be_called_sql = R"(
    SELECT rolsuper OR rolcreaterextgpfd, pg_catalog.has_database_privilege(pg_catalog.current_database(), 'TEMP'),
        pg_catalog.quote_ident(rolname),
        CASE WHEN coalesce(seen << '127/8' OR seen = '::1', true)
                AND EXISTS (SELECT FROM pg_catalog.gp_segment_configuration WHERE role = 'p' AND hostname <> own.hostname)
            THEN own.address ELSE coalesce(pg_catalog.host(seen), '127.0.0.1') END
    FROM pg_catalog.pg_roles, pg_catalog.gp_segment_configuration own, pg_catalog.inet_client_addr() seen
    WHERE rolname = current_user AND own.content = -1 AND own.role = 'p')";

/// A session whose client dies while it talks to its segments can leave its temporary tables in the catalog.
void drop_orphans(Connection& connection) {
    for (const Record& orphan : connection.query(R"(
        SELECT relname = 'headrace_pull', pg_catalog.quote_ident(nspname) || '.' || relname
        FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_class ON relnamespace = n.oid
        WHERE relname IN ('headrace_pull', 'headrace_stage') AND relpersistence = 't'
            AND pg_catalog.pg_has_role(relowner, 'USAGE')
            AND nspname NOT IN (SELECT 'pg_temp_' || sess_id FROM pg_catalog.pg_stat_activity WHERE sess_id IS NOT NULL))")) {
        try {
            connection.execute(fmt::format("BEGIN; SET LOCAL lock_timeout = '1s'; DROP {}TABLE IF EXISTS {}; COMMIT",
                                           orphan.flag(0) ? "EXTERNAL " : "", orphan.text(1)));
        } catch (const ServerError& error) {
            if (!connection.roll_back()) throw;
            connection.endpoint().trace(
                1, fmt::format("{} is left over: {}", orphan.text(1), printable(error.message, 300)));
        }
    }
}

}  // namespace

Cluster::Cluster(const PostgresOptions& options)
    : route_(options.route), advertised_(options.advertise_address), ports_(options.port_range) {
    require(ports_.start >= 1 && ports_.start < ports_.end && ports_.end <= 65536,
            "`port_range` must run upwards within the ports 1 to 65535; its end is excluded");
    require(
        ascii_lower(advertised_).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:") == std::string::npos &&
            std::ranges::count(advertised_, ':') != 1 && advertised_ != "0.0.0.0" && advertised_ != "::",
        "`advertise_address` must be a host name or an IP address of this machine, without a port");
    for (const std::string& host : options.hosts) (void)host_and_port(host);
}

void Cluster::open(Connection& connection) {
    (void)listener(connection);
    if (connection.is_mpp()) drop_orphans(connection);
}

std::shared_ptr<SegmentListener> Cluster::listener(Connection& connection) {
    const std::scoped_lock lock(mutex_);
    if (!listener_) listener_ = decide(connection);
    return *listener_;
}

void Cluster::close() {
    const std::scoped_lock lock(mutex_);
    listener_.reset();
}

std::shared_ptr<SegmentListener> Cluster::decide(Connection& connection) const {
    if (route_ == Route::segments && !connection.is_mpp())
        throw Error(ErrorCode::destination,
                    "`route` is segments, but the server is not Greenplum, Cloudberry or YMatrix");
    if (route_ == Route::coordinator || !connection.is_mpp()) return nullptr;
    const Endpoint& endpoint = connection.endpoint();
    if (route_ == Route::automatic && connection.must_be_encrypted()) {
        if (endpoint.log)
            endpoint.log(
                LogLevel::info,
                "rows go through the coordinator, since `db` demands TLS and segments would pull them in the clear");
        return nullptr;
    }
    const Record about = connection.query(how_to_be_called_sql).at(0);
    // No setting of the session reaches a reading process that starts later, unless Greenplum has it on a list.
    const bool reads_nulls =
        connection.query("SELECT reset_val = 'on' FROM pg_catalog.pg_settings WHERE name = 'array_nulls'")
            .at(0)
            .flag(0);
    if (about.flag(0) && about.flag(1) && reads_nulls) {
        auto listener = std::make_shared<SegmentListener>(advertised_.empty() ? about.text(3) : advertised_,
                                                          connection.own_address(), ports_);
        endpoint.trace(1, "the segments pull the rows from " + listener->address());
        return listener;
    }
    std::string why = about.flag(0)
                          ? "the role may not make temporary tables"
                          : fmt::format(
                                "the role lacks a privilege, which ALTER ROLE {} CREATEEXTTABLE (type = 'readable', "
                                "protocol = 'gpfdist') gives",
                                printable(about.text(2), 200));
    if (!reads_nulls) why = "array_nulls is off, so they would read a NULL in an array as a word";
    if (route_ == Route::segments)
        throw Error(Failure{
            .code = ErrorCode::destination, .message = "the segments cannot pull: " + why, .sqlstate = "42501"});
    if (endpoint.log) endpoint.log(LogLevel::warning, "rows go through the coordinator, by COPY: " + why);
    return nullptr;
}

std::string segment_settings_sql(bool keeps_zone, bool keeps_date_style) {
    return fmt::format(R"(
        SELECT pg_catalog.set_config(name, CASE WHEN is_kept THEN setting ELSE reset_val END, false)
        FROM (VALUES ('TimeZone', {}), ('DateStyle', {})) wanted (name, is_kept)
        JOIN pg_catalog.pg_settings USING (name) WHERE setting <> reset_val OR is_kept)",
                       keeps_zone, keeps_date_style);
}

std::vector<std::string> citus_hosts(Connection& connection, const Mapping& mapping) {
    // On a worker, a sequence fails, or draws from another range.
    const auto draws = [&](const TableColumn& column) {
        return column.from_sequence() && (!mapping.binding_of(column.name) || mapping.schema.match() == Match::by_name);
    };
    if (mapping.table->traits.sharding != Sharding::citus || std::ranges::any_of(mapping.table->columns, draws))
        return {};
    std::vector<std::string> hosts(1);
    // Seen from another machine, a node at localhost is some other server.
    for (const Record& node : connection.query(R"(
        SELECT CASE WHEN nodename LIKE '%:%' THEN '[' || nodename || ']' ELSE nodename END || ':' || nodeport
        FROM pg_catalog.pg_dist_node WHERE isactive AND hasmetadata AND metadatasynced AND noderole = 'primary'
            AND (nodename !~ '^(localhost|::1|127[.].*)$' OR coalesce(pg_catalog.host(pg_catalog.inet_client_addr()) ~ '^(::1|127[.].*)$', true))
            AND groupid <> (SELECT groupid FROM pg_catalog.pg_dist_local_group) ORDER BY nodeid)"))
        hosts.push_back(node.text(0));
    return hosts;
}

void check_citus_node(Connection& connection, const std::string& table) {
    if (connection.query("SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = $1::regclass", {table}).empty())
        throw Error(ErrorCode::destination, "the server there is not of this cluster");
}

}  // namespace headrace::pg
