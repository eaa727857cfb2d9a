#include "gateway/grpc_server.hpp"

#include <fmt/format.h>
#include <grpcpp/alarm.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <strings.h>

#include <fstream>
#include <mutex>
#include <thread>

#include "gateway/grpc_calls.hpp"

#ifdef __SANITIZE_THREAD__
// Under ThreadSanitizer, Abseil's header calls this, but an Abseil that was built without the sanitizer lacks it.
[[gnu::weak]] void absl::Mutex::Dtor() {}
#endif

namespace cli {
namespace {

using std::chrono::system_clock;

constexpr std::uint16_t usual_port = 8087;
/// A message's size is known only once it has been read.
constexpr std::size_t assumed_bytes = std::size_t{4} << 20;
constexpr std::size_t transport_bytes = std::size_t{128} << 20;
constexpr int most_streams = 256;
constexpr int most_lookups = 256;
constexpr int idle_milliseconds = 300'000;

struct Site {
    headrace::Gateway* gateway;
    const Plan* plan;
    Logger* log;
    std::time_t started = std::time(nullptr);
    std::atomic<int> lookups = 0;
    std::mutex mutex{};  ///< Guards what follows.
    std::vector<headrace::AccessToken> tokens{};
};

/// Unary on the wire, but taken as a stream: so its message is read only once it is allowed and has room.
class Call final : public grpc::ServerGenericBidiReactor {
public:
    Call(grpc::GenericCallbackServerContext& context, Site& site) : context_(&context), site_(&site) {
        const std::string& method = context.method();
        if (!authorize()) {
            const std::string why = "the bearer token is missing or wrong";
            site.gateway->log_refusal(context.peer(), why);
            Finish({grpc::StatusCode::UNAUTHENTICATED, why});
        } else if (method == "/api.MXGate/GetMxGateStatus") {
            reply(process_status(*site.plan, *site.log, site.started));
        } else if (method != "/api.MXGate/SendData" && method != "/api.MXGate/GetJobMetadata") {
            Finish({grpc::StatusCode::UNIMPLEMENTED, ""});
        } else if (!sends_data()) {
            read();
        } else if (site.plan->source == Plan::Source::standard_input) {
            refuse(invalid_request, "this process loads its standard input, and takes no other rows");
        } else if (site.plan->source == Plan::Source::kafka || site.plan->source == Plan::Source::transfer) {
            refuse(invalid_request, "this process has a source of its own, and takes no other rows");
        } else {
            site.gateway->reserve(assumed_bytes, [this](std::shared_ptr<headrace::Reservation> reservation) {
                room_ = std::move(reservation);
                room_ ? read() : refuse(not_ready, "the gateway's queue is full");
            });
        }
    }

private:
    struct Reading {
        std::recursive_mutex mutex;  ///< Cancelling may end the read on the same thread.
        grpc::GenericCallbackServerContext* context = nullptr;
    };

    [[nodiscard]] bool sends_data() const { return context_->method().ends_with("SendData"); }

    [[nodiscard]] std::string metadata(const char* key) const {
        const auto found = context_->client_metadata().find(key);
        return found != context_->client_metadata().end() ? std::string(found->second.data(), found->second.size())
                                                          : "";
    }

    [[nodiscard]] bool authorize() {
        const std::scoped_lock lock(site_->mutex);
        const headrace::AccessToken* token = headrace::find_token(site_->tokens, metadata("authorization"));
        if (token != nullptr) allowed_tables_ = token->tables;
        return token != nullptr || site_->tokens.empty();
    }

    void refuse(std::string (*answer)(const std::string&), const std::string& why) {
        site_->gateway->log_refusal(context_->peer(), why);
        reply(answer(why));
    }

    void read() {
        reading_->context = context_;
        slow_.Set(system_clock::now() + site_->plan->http.receive_timeout, [reading = reading_](bool rang) {
            const std::scoped_lock lock(reading->mutex);
            if (rang && reading->context != nullptr) reading->context->TryCancel();
        });
        StartRead(&buffer_);
    }

    void OnReadDone(bool ok) override {
        {
            const std::scoped_lock lock(reading_->mutex);
            reading_->context = nullptr;
        }
        grpc::Slice slice;
        if (!ok || !buffer_.DumpToSingleSlice(&slice).ok())
            return Finish({grpc::StatusCode::INVALID_ARGUMENT, "the call has no message"});
        buffer_.Clear();
        const std::string_view message(reinterpret_cast<const char*>(slice.begin()), slice.size());
        sends_data() ? submit(message) : look_up(message);
    }

    void submit(std::string_view message) {
        using Compression = headrace::Request::Compression;
        const std::string method = metadata("encoding-method");
        if (!method.empty() && method != "zstd" && method != "gzip")
            return refuse(invalid_request, "the encoding-method is not zstd or gzip");
        send_data(*site_->gateway, message,
                  {.compression =
                       method.empty() ? Compression::none : (method == "zstd" ? Compression::zstd : Compression::gzip),
                   .base64 = strcasecmp(metadata("bytes-encoding").c_str(), "base64") == 0,
                   .idempotency_key = metadata("idempotency-key"),
                   .reservation = std::move(room_),
                   .abandoned = cancelled_.get_token(),
                   .allowed_tables = std::move(allowed_tables_)},
                  context_->peer(), [this](const std::string& answer) { reply(answer); });
    }

    /// gRPC's own threads must not wait for the database.
    void look_up(std::string_view message) {
        if (message.size() > 4096) return reply(invalid_request("the request is too large to be a table's name"));
        if (++site_->lookups > most_lookups) {
            --site_->lookups;
            return reply(not_ready("too many clients ask about tables at once"));
        }
        std::thread([this, request = std::string(message)] {
            const std::string answer = job_metadata(*site_->gateway, request, allowed_tables_, *site_->log);
            --site_->lookups;
            reply(answer);
        }).detach();
    }

    void reply(const std::string& message) {
        const grpc::Slice slice(message);
        buffer_ = grpc::ByteBuffer(&slice, 1);
        StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
    }

    void OnCancel() override { cancelled_.request_stop(); }
    void OnDone() override { delete this; }

    grpc::GenericCallbackServerContext* context_;
    Site* site_;
    std::vector<std::string> allowed_tables_;
    std::shared_ptr<headrace::Reservation> room_;
    std::shared_ptr<Reading> reading_ = std::make_shared<Reading>();
    std::stop_source cancelled_;
    grpc::Alarm slow_;
    grpc::ByteBuffer buffer_;
};

std::string content_of(const std::filesystem::path& path) {
    std::string text;
    if (!std::getline(std::ifstream(path), text, '\0'))
        throw headrace::Error(headrace::ErrorCode::input, path.string() + " cannot be read");
    return text;
}

}  // namespace

/// Makes one object for each call, on gRPC's threads.
class GrpcServer::Service final : public grpc::CallbackGenericService {
public:
    Service(headrace::Gateway& gateway, const Plan& plan, Logger& log)
        : site_{.gateway = &gateway, .plan = &plan, .log = &log} {
        headrace::check_http_reload(plan.http, plan.http);
        reload(plan.http);
    }
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    ~Service() override {
        if (server_) server_->Shutdown(system_clock::now() + std::chrono::seconds(2));
    }

    [[nodiscard]] bool listen(std::uint16_t port) {
        const headrace::HttpOptions& options = site_.plan->http;
        const bool six = options.address.find(':') != std::string::npos;
        grpc::ServerBuilder builder;
        builder.AddListeningPort(fmt::format("{}:{}", six ? '[' + options.address + ']' : options.address, port),
                                 credentials(), &port_);
        builder.RegisterCallbackGenericService(this);
        builder.SetMaxReceiveMessageSize(static_cast<int>(site_.plan->max_request_bytes));
        builder.SetResourceQuota(grpc::ResourceQuota().Resize(transport_bytes + (4 * site_.plan->max_request_bytes)));
        // Otherwise two gateways would share a port, and get each other's rows.
        builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
        // The probe would let each call send megabytes before it has room.
        builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
        builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, most_streams);
        builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                                   static_cast<int>(options.max_connections));
        builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                                   static_cast<int>(options.receive_timeout.count()));
        builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_milliseconds);
        // Otherwise a client that pings often is cut off, and does not hear of its commit.
        builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
        builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
        server_ = builder.BuildAndStart();
        return server_ != nullptr;
    }

    [[nodiscard]] std::uint16_t port() const { return static_cast<std::uint16_t>(port_); }

    void reload(const headrace::HttpOptions& options) {
        if (!options.tls_cert.empty()) {
            const std::vector<grpc::experimental::IdentityKeyOrSignerCertPair> pairs{
                {.private_key = content_of(options.tls_key), .certificate_chain = content_of(options.tls_cert)}};
            if (!certificates_->UpdateIdentityKeyCertPair(pairs).ok())
                throw headrace::Error(headrace::ErrorCode::input, "gRPC cannot use the TLS files");
        }
        const std::scoped_lock lock(site_.mutex);
        site_.tokens = options.tokens;
    }

private:
    using Certificates = grpc::experimental::InMemoryCertificateProvider;

    [[nodiscard]] std::shared_ptr<grpc::ServerCredentials> credentials() const {
        if (site_.plan->http.tls_cert.empty()) return grpc::InsecureServerCredentials();
        return grpc::experimental::TlsServerCredentials(
            grpc::experimental::TlsServerCredentialsOptions::Create(certificates_).value());
    }

    grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
        return new Call(*context, site_);
    }

    Site site_;
    std::shared_ptr<Certificates> certificates_ = std::make_shared<Certificates>();
    int port_ = 0;
    std::unique_ptr<grpc::Server> server_;
};

GrpcServer::GrpcServer(headrace::Gateway& gateway, const Plan& plan, Logger& log)
    : service_(std::make_unique<Service>(gateway, plan, log)) {
    const std::uint16_t port = plan.grpc_port.value_or(usual_port);
    if (service_->listen(port)) return;
    service_ = std::make_unique<Service>(gateway, plan, log);
    if (plan.grpc_port || !service_->listen(0)) {
        throw headrace::Error(
            headrace::ErrorCode::input,
            fmt::format("cannot listen for gRPC on port {} of {}: the port is taken", port, plan.http.address));
    }
    log.info(fmt::format("port {} is taken, so gRPC gets another", port));
}

GrpcServer::~GrpcServer() = default;

void GrpcServer::reload(const headrace::HttpOptions& options) {
    service_->reload(options);
}

std::uint16_t GrpcServer::port() const {
    return service_->port();
}

}  // namespace cli
