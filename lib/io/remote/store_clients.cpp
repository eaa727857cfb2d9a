#include "io/remote/store_clients.hpp"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <ranges>

#include "base/certificates.hpp"
#include "base/strings.hpp"
#include "headrace/error.hpp"
#include "headrace/log_text.hpp"

namespace headrace {
namespace {

using Client = std::shared_ptr<arrow::fs::FileSystem>;
using Settings = std::map<std::string, std::string>;

bool is_one_of(const std::string& scheme, std::initializer_list<const char*> schemes) {
    return std::ranges::find(schemes, scheme) != schemes.end();
}

bool is_azure(const std::string& scheme) {
    return is_one_of(scheme, {"az", "azure", "abfs", "abfss", "wasb", "wasbs"});
}

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

Settings settings_in(std::string_view text, char separator) {
    Settings settings;
    for (const auto part : std::views::split(text, separator)) {
        const std::string_view pair(part.begin(), part.end());
        if (const std::size_t equals = pair.find('='); equals != std::string_view::npos)
            settings[ascii_lower(trim(pair.substr(0, equals)))] = pair.substr(equals + 1);
    }
    return settings;
}

void check_setup(const arrow::Status& status) {
    if (status.ok()) return;
    throw Error(ErrorCode::input, "the store cannot be opened: " + printable(without_secrets(status.message()), 500));
}

template <class T>
T set_up(arrow::Result<T> result) {
    check_setup(result.status());
    return std::move(result).ValueUnsafe();
}

/// Splits an address such as http://localhost:4443 into its scheme and the rest.
void set_endpoint(const std::string& url, std::string& scheme, std::string& host) {
    const std::size_t colon = url.find("://");
    if (colon != std::string::npos) scheme = url.substr(0, colon);
    host = trim(url.substr(colon != std::string::npos ? colon + 3 : 0), "/");
}

std::string query_of(const Settings& settings) {
    std::string query;
    for (const auto& [name, value] : settings) query += fmt::format("{}{}={}", query.empty() ? '?' : '&', name, value);
    return query;
}

Client s3_client(const std::string& bucket, Settings settings, bool is_anonymous) {
    check_setup(arrow::fs::EnsureS3Initialized());
    for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
        if (!variable(name).empty() &&
            (settings.contains("endpoint_override") || !variable("AWS_ENDPOINT_URL").empty()))
            settings.try_emplace("region", variable(name));
    }
    arrow::fs::S3Options options = set_up(arrow::fs::S3Options::FromUri("s3://" + bucket + query_of(settings)));
    if (is_anonymous) options.ConfigureAnonymousCredentials();
    // Its own retries cannot be cancelled, so they are kept short.
    options.retry_strategy = arrow::fs::S3RetryStrategy::GetAwsDefaultRetryStrategy(4);
    options.connect_timeout = 10;
    options.request_timeout = 30;
    options.tls_ca_file_path = variable("AWS_CA_BUNDLE").empty() ? system_certificates() : variable("AWS_CA_BUNDLE");
    Client client = set_up(arrow::fs::S3FileSystem::Make(options));
    // Amazon's library must be shut down before the static objects that the first client has made are destroyed.
    [[maybe_unused]] static const int registered = std::atexit([] { (void)arrow::fs::EnsureS3Finalized(); });
    return client;
}

Client gcs_client(const std::string& bucket, Settings settings, bool is_anonymous) {
    const std::string emulator = variable("STORAGE_EMULATOR_HOST");
    settings.try_emplace("retry_limit_seconds", "2");
    arrow::fs::GcsOptions options = set_up(arrow::fs::GcsOptions::FromUri(
        fmt::format("gs://{}{}{}", is_anonymous || !emulator.empty() ? "anonymous@" : "", bucket, query_of(settings)),
        nullptr));
    if (!emulator.empty() && options.endpoint_override.empty())
        set_endpoint(emulator, options.scheme = "http", options.endpoint_override);
    return set_up(arrow::fs::GcsFileSystem::Make(options));
}

/// `host` is empty, or as in account.dfs.core.windows.net.
Client azure_client(const std::string& host, bool is_anonymous) {
    Settings given = settings_in(variable("AZURE_STORAGE_CONNECTION_STRING"), ';');
    const std::string named = host.substr(0, host.find('.'));
    if (!named.empty() && given["accountname"] != named) given.clear();
    const auto either = [](std::initializer_list<std::string> values) {
        const auto* found = std::ranges::find_if_not(values, &std::string::empty);
        return found != values.end() ? *found : "";
    };
    arrow::fs::AzureOptions options;
    options.account_name = either(
        {named, given["accountname"], variable("AZURE_STORAGE_ACCOUNT"), variable("AZURE_STORAGE_ACCOUNT_NAME")});
    if (options.account_name.empty()) {
        throw Error(ErrorCode::usage, "the address names no storage account",
                    "Set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING.");
    }
    const std::size_t service = host.find('.', named.size() + 1);
    const std::string suffix = either(
        {service != std::string::npos ? host.substr(service + 1) : "", given["endpointsuffix"], "core.windows.net"});
    options.blob_storage_authority = ".blob." + suffix;
    options.dfs_storage_authority = ".dfs." + suffix;
    if (std::string endpoint; !given["blobendpoint"].empty()) {
        set_endpoint(given["blobendpoint"], options.blob_storage_scheme, endpoint);
        // An emulator has the account in its path, and Azure in its host's name.
        if (endpoint.ends_with('/' + options.account_name)) {
            options.blob_storage_authority = options.dfs_storage_authority = endpoint.substr(0, endpoint.rfind('/'));
            options.dfs_storage_scheme = options.blob_storage_scheme;
        } else if (endpoint.starts_with(options.account_name + '.')) {
            options.blob_storage_authority = endpoint.substr(options.account_name.size());
        }
    }
    const std::string key =
        either({given["accountkey"], variable("AZURE_STORAGE_KEY"), variable("AZURE_STORAGE_ACCOUNT_KEY")});
    const std::string token = either({given["sharedaccesssignature"], variable("AZURE_STORAGE_SAS_TOKEN")});
    if (is_anonymous) {
        check_setup(options.ConfigureAnonymousCredential());
    } else if (!key.empty()) {
        check_setup(options.ConfigureAccountKeyCredential(key));
    } else if (!token.empty()) {
        check_setup(options.ConfigureSASCredential(token.starts_with('?') ? token : '?' + token));
    }
    return set_up(arrow::fs::AzureFileSystem::Make(options));
}

}  // namespace

bool is_google_scheme(const std::string& scheme) {
    return is_one_of(scheme, {"gs", "gcs"});
}

bool is_store_scheme(const std::string& scheme) {
    return is_one_of(scheme, {"s3", "s3a", "s3n"}) || is_google_scheme(scheme) || is_azure(scheme);
}

std::string path_in_store(const Place::Address& address) {
    const std::size_t slash = std::min(address.path.find('/'), address.path.size());
    const std::string path =
        address.path.substr(0, std::min(address.path.find('@'), slash)) + address.path.substr(slash);
    return path.substr(0, path.find_last_not_of('/') + 1);
}

std::shared_ptr<arrow::fs::FileSystem> store_client(const Place::Address& address) {
    const std::string bucket = address.path.substr(0, address.path.find('/'));
    Settings settings = settings_in(trim(address.query, "?"), '&');
    const auto anonymous = settings.extract("anonymous");
    const bool is_anonymous = anonymous && anonymous.mapped() == "true";
    const auto is_known = [&](const std::string& name) {
        return !is_azure(address.scheme) &&
               is_one_of(name, {"endpoint_override", "scheme", "region", "force_virtual_addressing"});
    };
    if (bucket.empty() || bucket.find_first_of(is_azure(address.scheme) ? ":*?[" : ":@*?[") != std::string::npos ||
        !std::ranges::all_of(settings | std::views::keys, is_known)) {
        throw Error(ErrorCode::usage,
                    "the address of a store must name one bucket, and can hold no secret and no setting but "
                    "anonymous, endpoint_override, scheme, region and force_virtual_addressing",
                    "Give credentials in the vendor's variables, such as AWS_ACCESS_KEY_ID.");
    }
    if (address.scheme.starts_with("s3")) return s3_client(bucket, std::move(settings), is_anonymous);
    if (!is_azure(address.scheme)) return gcs_client(bucket, std::move(settings), is_anonymous);
    const std::size_t at = bucket.find('@');
    return azure_client(at != std::string::npos ? bucket.substr(at + 1) : "", is_anonymous);
}

}  // namespace headrace
