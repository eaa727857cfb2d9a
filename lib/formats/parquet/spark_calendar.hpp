#pragma once

#include <arrow/c/abi.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include <string>

namespace headrace {

/// Spark 2, and later versions in their LEGACY mode, count the days before 15 October 1582 by the Julian calendar,
/// and know no zone's offsets before 1900. This gives such values the date and the clock that Spark shows for them.
class SparkCalendar {
public:
    explicit SparkCalendar(const parquet::FileMetaData& file);

    [[nodiscard]] bool applies_to(const parquet::ColumnDescriptor& column) const;
    /// Changes the values of such a column in place. Throws parquet::ParquetException if the zone is unknown.
    void rebase(const ArrowSchema& type, const ArrowArray& values) const;

private:
    bool dates_ = false;  ///< Also the instants that are stored as 64-bit numbers.
    bool int96_ = false;
    std::string zone_;
};

}  // namespace headrace
