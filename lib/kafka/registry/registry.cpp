#include "kafka/registry/registry.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>

#include "formats/avro/cursor.hpp"
#include "formats/avro/json.hpp"
#include "headrace/error.hpp"

namespace headrace::kafka {
namespace {

constexpr std::size_t most_schemas = 10'000;
constexpr std::size_t most_references = 1000;
constexpr std::size_t deepest_reference = 50;
constexpr std::size_t longest_answer = std::size_t{16} << 20;
/// A registry's replica may not have heard of a schema yet, so that there is none is believed only for so long.
constexpr std::chrono::seconds absence_lifetime{10};
constexpr long answer_seconds = 8;

struct Answer {
    CURLcode result = CURLE_OK;
    long status = 0;
    std::string body{};
};

std::size_t take_bytes(const char* bytes, std::size_t /*one*/, std::size_t size, void* body) {
    return static_cast<std::string*>(body)->append(bytes, size).size() <= longest_answer ? size : 0;
}

/// It follows no redirect, so the login goes to no other host.
Answer ask(const std::string& url, const RegistryLogin& login) {
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy(curl_easy_init(), curl_easy_cleanup);
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Accept: application/vnd.schemaregistry.v1+json, application/json"),
        curl_slist_free_all);
    for (const std::string& header : login.headers) (void)curl_slist_append(headers.get(), header.c_str());
    Answer answer;
    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(easy.get(), option, value); };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT, answer_seconds);
    set(CURLOPT_WRITEFUNCTION, take_bytes);
    set(CURLOPT_WRITEDATA, &answer.body);
    if (!login.token.empty()) set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    for (const auto& [option, value] :
         {std::pair(CURLOPT_USERPWD, &login.user_info), std::pair(CURLOPT_XOAUTH2_BEARER, &login.token),
          std::pair(CURLOPT_CAINFO, &login.authorities), std::pair(CURLOPT_SSLCERT, &login.certificate),
          std::pair(CURLOPT_SSLKEY, &login.key)}) {
        if (!value->empty()) set(option, value->c_str());
    }
    answer.result = curl_easy_perform(easy.get());
    curl_easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &answer.status);
    return answer;
}

std::string path_segment(const std::string& text) {
    const std::unique_ptr<char, decltype(&curl_free)> segment(
        curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
    return segment.get();
}

}  // namespace

std::optional<std::string> SchemaRegistry::get(const std::string& path) {
    std::string trouble;
    for (const std::string& url : login_.urls) {
        Answer answer = ask(url + path, login_);
        const auto said = [&](std::string_view what) {
            return plain_text(fmt::format("the schema registry at {} {}", url, what));
        };
        if (answer.result == CURLE_PEER_FAILED_VERIFICATION || answer.result == CURLE_SSL_CACERT_BADFILE)
            throw Error(ErrorCode::input, said("is not trusted; see the property schema.registry.ssl.ca.location"));
        if (answer.result != CURLE_OK) {
            trouble = said(fmt::format("cannot be reached: {}", curl_easy_strerror(answer.result)));
            continue;
        }
        if (answer.status >= 500 || answer.status == 408 || answer.status == 429) {
            trouble = said(fmt::format("answers with the status {}", answer.status));
            continue;
        }
        if (answer.status == 401 || answer.status == 403)
            throw Error(ErrorCode::input, said("refuses the login; see the property basic.auth.user.info"));
        const avro::Json body = avro::Json::parse(answer.body, nullptr, false);
        if (answer.status == 200 && body.contains("schema") && body["schema"].is_string())
            return std::move(answer.body);
        // A wrong path is not found either, but has no code of five digits.
        if (answer.status == 404 && body.contains("error_code") && body["error_code"] > 40400) return std::nullopt;
        throw Error(ErrorCode::input,
                    said(fmt::format("gives no schema, with the status {}; is its URL right?", answer.status)));
    }
    throw Error(ErrorCode::transient, trouble);
}

void SchemaRegistry::add_references(const std::string& answer, SchemaTexts& texts, std::size_t depth) {
    const avro::Json json = avro::parse_json(answer);
    for (const avro::Json& reference : avro::member(json, "references")) {
        const std::string name = reference.at("name");
        if (std::ranges::count(texts.reference_names, name) > 0) continue;
        if (depth == deepest_reference || texts.references.size() == most_references)
            throw BadMessage(error_class::schema, "it refers to itself, or to more than 1,000 others");
        const std::optional<std::string> found =
            get(fmt::format("/subjects/{}/versions/{}?deleted=true", path_segment(reference.at("subject")),
                            reference.at("version").get<std::int64_t>()));
        if (!found) throw BadMessage(error_class::schema, "it refers to " + shown(name) + ", which the registry lacks");
        add_references(*found, texts, depth + 1);
        texts.references.push_back(avro::parse_json(*found).at("schema"));
        texts.reference_names.push_back(name);
    }
}

std::unique_ptr<WriterSchema> SchemaRegistry::fetch(std::uint32_t id) try {
    const std::optional<std::string> answer = get(fmt::format("/schemas/ids/{}", id));
    if (!answer) throw BadMessage(error_class::schema, "the registry has none of that id");
    const avro::Json json = avro::parse_json(*answer);
    SchemaTexts texts{json.at("schema")};
    add_references(*answer, texts, 0);
    const std::string type = avro::text_of(avro::member(json, "schemaType"));
    if (type == "PROTOBUF") return protobuf_schema(texts);
    if (type == "JSON") return json_schema(texts);
    if (type.empty() || type == "AVRO") return avro_schema(texts);
    throw BadMessage(error_class::schema, "it is of the type " + shown(type));
} catch (const avro::Json::exception& error) {
    throw BadMessage(error_class::schema, error.what());
} catch (const avro::Damaged& damaged) {
    throw BadMessage(error_class::schema, damaged.what());
}

std::shared_ptr<const WriterSchema> SchemaRegistry::schema(std::uint32_t id) {
    const std::scoped_lock lock(mutex_);
    if (known_.size() == most_schemas) known_.clear();
    Known& known = known_[id];
    if (!known.schema &&
        (known.fault.reason.empty() || std::chrono::steady_clock::now() - known.asked > absence_lifetime)) {
        try {
            known.schema = fetch(id);
        } catch (const BadMessage& bad) {
            known.fault = {bad.fault.error_class, fmt::format("the schema {} cannot be used: {}", id, bad.what())};
            known.asked = std::chrono::steady_clock::now();
        }
    }
    if (!known.schema) throw BadMessage(known.fault);
    return known.schema;
}

std::shared_ptr<SchemaRegistry> schema_registry(const Settings& settings, const Properties& properties) {
    RegistryLogin login(settings.schema_registry, properties);
    return login.urls.empty() ? nullptr : std::make_shared<SchemaRegistry>(std::move(login));
}

}  // namespace headrace::kafka
