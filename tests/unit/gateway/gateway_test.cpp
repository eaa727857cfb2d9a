#include <catch2/matchers/catch_matchers_string.hpp>

#include <future>
#include <random>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "database.hpp"

namespace headrace::test {
namespace {

using Status = Receipt::Status;

GatewayOptions options_for(const Database& db, GatewayTable table = {}) {
    GatewayOptions options{.postgres = db.options(), .tables = {std::move(table)}};
    options.tables[0].target.table = std::exchange(options.postgres.target.table, {});
    return options;
}

std::future<Receipt> submit(Gateway& gateway, Request request) {
    const auto promise = std::make_shared<std::promise<Receipt>>();
    if (request.table.empty()) request.table = gateway.tables().front();
    gateway.submit(std::move(request), [promise](Receipt receipt) { promise->set_value(std::move(receipt)); });
    return promise->get_future();
}

std::vector<std::uint64_t> lines_of(const Receipt& receipt) {
    std::vector<std::uint64_t> lines;
    for (const Reject& reject : receipt.rejects) lines.push_back(reject.line);
    return lines;
}

/// Sends the bytes, and returns all that comes back.
std::string exchange(std::uint16_t port, const std::string& bytes) {
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    std::string answer;
    if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
        send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0) {
        shutdown(descriptor, SHUT_WR);
        for (char byte = 0; read(descriptor, &byte, 1) == 1;) answer += byte;
    }
    close(descriptor);
    return answer;
}

}  // namespace

TEST_CASE("random requests from several threads are each told just their own bad rows", "[gateway]") {
    Database db("CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), body text)");
    GatewayOptions options = options_for(db);
    options.interval = {};
    options.catalog.emplace();
    Gateway gateway(options);
    std::atomic<int> wrong = 0;
    std::atomic<std::uint64_t> good = 0;
    std::atomic<std::uint64_t> bad = 0;
    const auto send = [&](unsigned thread) {
        std::mt19937 random(thread);
        unsigned id = thread * 1'000'000;
        for (int round = 0; round < 40; ++round) {
            const bool named = random() % 4 == 0;
            Request request{.body = named ? "id,body\n" : "",
                            .form = named ? Request::Form::csv : Request::Form::table};
            std::vector<std::uint64_t> lines;
            const std::uint64_t rows = random() % 20 == 0 ? 9000 : random() % 8;
            for (std::uint64_t row = 1; row <= rows; ++row) {
                if (random() % (rows + 3) == 0) {
                    request.body +=
                        std::array{"x,type\n", "-1,check\n", "1,too,many\n", "2147483648,range\n"}.at(random() % 4);
                    lines.push_back(named ? row + 1 : row);
                } else {
                    request.body += std::to_string(++id) +
                                    (!named && random() % 3 == 0 ? ",\"two\nlines\"\n" : ",some plain text\n");
                }
            }
            if (random() % 3 == 0) request.idempotency_key = db.schema() + std::to_string(++id);
            const Receipt receipt = submit(gateway, request).get();
            if (receipt.status != Status::committed || lines_of(receipt) != lines ||
                receipt.rows_loaded != rows - lines.size())
                ++wrong;
            good += rows - lines.size();
            bad += lines.size();
        }
    };
    {
        std::vector<std::jthread> threads;
        for (unsigned thread = 1; thread <= 6; ++thread) threads.emplace_back(send, thread);
        Job job = gateway.job(gateway.tables().front());
        for (std::size_t round = 0; round < 12; ++round) {
            job.resize(1 + (round % 5));
            job.set_auto_tune(round % 2 == 0);
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            job.pause({});
            CHECK(job.wait_until_paused(std::chrono::seconds(60)));
            CHECK(job.resume());
        }
    }
    CHECK(wrong == 0);
    CHECK(db.value("SELECT count(*) FROM t") == std::to_string(good));
    const Report report = gateway.job(gateway.tables().front()).report();
    CHECK(report.rows_loaded == good);
    CHECK(report.rows_rejected == bad);
    CHECK(report.rows_uncommitted == 0);
    const JobStatus status = gateway.job(gateway.tables().front()).status();
    CHECK(status.rows_received == good + bad);
    CHECK(status.rows_waiting == 0);
    CHECK(db.value("SELECT sum(total_lines) FROM matrixgate_internal.insert_catalog WHERE target_table LIKE '%" +
                   db.schema() + "%'") == std::to_string(good + bad));
}

TEST_CASE("a gateway's operators see each request's rows, and one that throws fails only its own", "[gateway]") {
    Database db("CREATE TABLE t (id int, twice int)");
    const auto twice = [](const Row& row) -> Value {
        if (row.get<std::int64_t>("id") == 13) throw std::runtime_error("unlucky");
        return 2 * row.get<std::int64_t>("id");
    };
    Gateway gateway(
        options_for(db, {.exclude_columns = {"twice"}, .operators = {derive({"twice", Kind::int32}, twice)}}));
    Job job = gateway.job(gateway.tables().front());
    job.pause();
    std::vector<std::future<Receipt>> answers;
    for (const char* body : {"1\nx", "12\n13", "2"}) answers.push_back(submit(gateway, {.body = body}));
    job.resume();
    CHECK(lines_of(answers[0].get()) == std::vector<std::uint64_t>{2});
    const Receipt failed = answers[1].get();
    CHECK(failed.status == Status::failed);
    CHECK(failed.message == "unlucky");
    CHECK(answers[2].get().rows_loaded == 1);
    CHECK(db.query("TABLE t ORDER BY 1") == Strings{"1|2", "2|4"});
}

TEST_CASE("a gateway that is destroyed answers what it holds", "[gateway]") {
    Database db("CREATE TABLE t (id int)");
    GatewayOptions options = options_for(db);
    options.max_queue_bytes = 3000;
    std::optional<Gateway> gateway(std::in_place, options);
    db.query("BEGIN; LOCK t");
    std::vector<std::future<Receipt>> answers;
    for (int i = 0; i < 3; ++i) answers.push_back(submit(*gateway, {.body = "1"}));
    CHECK_THAT(answers[2].get().message, Catch::Matchers::ContainsSubstring("full"));
    gateway.reset();
    CHECK(answers[0].get().status == Status::busy);
    CHECK(answers[1].get().status == Status::busy);
    CHECK(db.query("COMMIT; TABLE t").empty());
}

TEST_CASE("an HTTP server outlasts requests that are cut short or garbled anywhere", "[gateway][http]") {
    Database db("CREATE TABLE t (id int)");
    Gateway gateway(options_for(db));
    CHECK_THROWS_AS(HttpServer(gateway, {.address = "192.0.2.1"}), Error);
    const HttpServer server(gateway, {.port = 0});
    const std::string path = "POST /v1/tables/" + gateway.tables().front() + " HTTP/1.1\r\n";
    const std::string whole = path + "Transfer-Encoding: chunked\r\n\r\n4\r\nid\n1\r\n0\r\n\r\n";
    for (std::size_t size = 1; size < whole.size(); ++size)
        CHECK(exchange(server.port(), whole.substr(0, size)).empty());
    CHECK(db.query("TABLE t").empty());

    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    std::uint64_t loaded = 0;
    for (int round = 0; round < 300; ++round) {
        std::string bytes = round % 2 == 0 ? whole : path + "Content-Length: 4\r\nExpect: 100-continue\r\n\r\nid\n1";
        if (round >= 2) bytes[random() % bytes.size()] = static_cast<char>(random());
        loaded += exchange(server.port(), bytes).find("\"rows_loaded\":1") != std::string::npos ? 1 : 0;
    }
    CHECK(loaded >= 2);
    CHECK(db.value("SELECT count(*) FROM t") == std::to_string(loaded));
}

}  // namespace headrace::test
