#pragma once

#include <vector>

#include "headrace/source.hpp"
#include "io/hive_folders.hpp"
#include "io/inputs.hpp"

namespace headrace {

/// The fields that the files of one load have from their Hive folders. They are text, for the sink to read.
class FolderFields {
public:
    /// Leaves out a key for which an existing table has no use, since any folder may have `=` in its name.
    FolderFields(const Inputs& inputs, const SourceContext& context);

    /// The same, with the folders of an archive's file, which are not known until it is read.
    [[nodiscard]] FolderFields with(const std::vector<HiveFolder>& folders, const SourceContext& context) const;

    /// Adds those that the file does not store itself.
    [[nodiscard]] Schema added_to(const Schema& stored) const;
    [[nodiscard]] Batch added_to(const Batch& stored, const std::vector<HiveFolder>& folders) const;

private:
    void add(const std::vector<HiveFolder>& folders, const SourceContext& context);

    std::vector<Field> fields_;
};

}  // namespace headrace
