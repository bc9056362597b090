// Reads the catalog's [[official]] tables.
#include <absl/strings/numbers.h>

#include "common/base/text.h"
#include "common/catalog/loader.h"

namespace wheelfarm {
namespace {

v1::Requirements ReadOfficialRequirements(const ConfigFile& table, const Catalog& catalog) {
  v1::Requirements needs;
  needs.set_platform("linux-x86_64");
  needs.set_glibc(ReadVersion(table, "glibc"));
  needs.set_glibcxx(ReadVersion(table, "glibcxx"));
  needs.set_cuda(ReadVersion(table, "cuda"));
  needs.set_cudnn(ReadVersion(table, "cudnn"));
  needs.set_links_driver(table.Boolean("links_driver", false));
  for (const std::string& name : table.Texts("cuda_libraries")) needs.add_cuda_libraries(name);
  for (const std::string& name : catalog.WithImpliedFeatures(table.Texts("isa"))) {
    if (!catalog.cpu_features.contains(name))
      table.Reject("isa", "names " + Quoted(name) + ", which is no cpu_feature");
    needs.add_isa(name);
  }
  for (const std::vector<std::string>& row : table.TextLists("gpu_code")) {
    int64_t containers = 0;
    if (row.size() < 2 || !absl::SimpleAtoi(row.front(), &containers)) {
      table.Reject("gpu_code", R"(must have rows such as ["12", "sm_75", "compute_75"])");
      continue;
    }
    v1::GpuCode& group = *needs.add_gpu_code();
    group.set_containers(containers);
    group.mutable_targets()->Assign(row.begin() + 1, row.end());
  }
  return needs;
}

}  // namespace

void ReadOfficialTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog) {
  std::vector<OfficialWheels> added;
  for (const ConfigFile& table : file.Tables("official")) {
    table.Text("inspected");  // This key is for people.
    OfficialWheels& wheels =
        added.emplace_back(OfficialWheels{.project = applies_to.empty() ? kDefaultProject : applies_to,
                                          .package = table.RequiredText("package"),
                                          .requirements = ReadOfficialRequirements(table, catalog),
                                          .extra = table.Text("extra"),
                                          .oldest_cudnn = table.Text("oldest_cudnn"),
                                          .unfound_libraries = table.Texts("unfound_libraries")});
    for (const std::vector<std::string>& row : table.TextLists("releases")) {
      if (row.size() < 2) {
        table.Reject("releases", R"(must have rows of a release and its Pythons, such as ["2.15.1", "3.11"])");
      } else {
        wheels.pythons_by_release[row.front()].assign(row.begin() + 1, row.end());
      }
    }
  }
  catalog.official_wheels.insert(catalog.official_wheels.begin(), added.begin(), added.end());
}

}  // namespace wheelfarm
