#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hudi/table/storage.hpp"

#include "headrace/source.hpp"

namespace headrace::hudi {

/// Some columns of a Parquet file, batch by batch. Those that it lacks are left out.
class ParquetRows {
public:
    /// The storage must outlive it.
    ParquetRows(const Storage& storage, const std::string& path, const std::vector<std::string>& fields);
    /// A file that is a log block. Its bytes must outlive this.
    ParquetRows(std::string_view bytes, const std::string& name, const std::vector<std::string>& fields);

    [[nodiscard]] std::optional<Batch> next();
    /// "millis", "micros" or "nanos". Empty if the field is no timestamp, or does not say.
    [[nodiscard]] std::string time_unit(const std::string& field);

private:
    void open(const Storage* storage, const std::string& name, const std::vector<std::string>& fields);

    std::shared_ptr<arrow::io::RandomAccessFile> file_;
    std::shared_ptr<Source> source_;
    Split split_;
    std::optional<std::map<std::string, std::string>> units_;
};

}  // namespace headrace::hudi
