// Stored jobs, wheels, layers and cache entries are found by these ids, so none of the literals here may ever change.
// If a test fails after a field was renamed or renumbered, undo that. A new field needs a new case of its own.
#include "common/spec/identity.h"

#include <set>

#include "common/spec/cache_keys.h"
#include "common/spec/label.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

constexpr const char* kFullSpec = R"(
    package: 'x' module: 'x' version: 'x' source { git { url: 'x' tag: 'x' commit: 'x' ref: 'x' } custom: true }
    cuda: '11.2' cudnn: 'x' caps: 'sm_86' isa: 'avx2' python: 'x' bazel: 'x' compiler: 'x' compiler_version: 'x'
    toolchain: 'x' recipe { wheel_target: true project_name_flag: true named_caps: true hermetic_python: true
    hermetic_cuda: true hermetic_cuda_version: 'x' hermetic_cudnn_version: 'x' environment: 'x' bazel_flags: 'x'
    pip_requirements: 'x' libcuda_stub: true written: 'x' not_written: 'x' toolchain_parts: 'x'
    configs_if_defined: 'x' programs: 'x' bazel_urls: 'x' keras: true local_cuda_version: 'x' } pip_constraints: 'x'
    nccl: 'x' glibc: 'x' configs: 'x' features: 'x' bazel_flags: 'x' patches: 'x' toolchain_patches: 'x' pip: 'x'
    toolchain_definition: 'x' pip_extra: 'x' fixes { name: 'x' edits { file: 'x' find: 'x' replace: 'x' } }
    pip_only_binary: 'x' cuda_runtime { libraries: 'x' packages: 'x' })";
constexpr const char* kTreeSpec = "source { tree_sha256: 'x' }";
constexpr const char* kImportSpec = "source { wheel_sha256: 'x' }";
constexpr const char* kFullLayer = R"(
    key: 'x'
    part: 'x' version: 'x' origins { download { urls: 'x' sha256: 'x' components: 'x' } } origins { conda {
    packages: 'x' } } origins { image: 'x' } origins { folder: 'x' } origins { git { url: 'x' ref: 'x' } }
    setup: 'x' cuda: 'x')";

// Adds the full name of each field of `message`, and of the messages in it, to `all`, and of those that are set to
// `set`. NOLINTNEXTLINE(misc-no-recursion): as deep as the message.
void CollectFields(const google::protobuf::Message& message, std::set<std::string>& all, std::set<std::string>& set) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < type.field_count(); ++i) all.insert(type.field(i)->full_name());
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    set.insert(field->full_name());
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) CollectFields(reflection.GetMessage(message, field), all, set);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      CollectFields(reflection.GetRepeatedMessage(message, field, i), all, set);
  }
}

TEST(SpecIdTest, CoversTheSetFieldsByName) {
  const auto spec =
      Proto<v1::Spec>("package: 'p' caps: ['a', 'bc'] source { git { tag: 'v1' } } recipe { named_caps: true }");
  EXPECT_EQ(SpecId(spec),
            Sha256Hex("package=1:p;source={git={tag=2:v1;};};caps=1:a;caps=2:bc;recipe={named_caps=4:true;};"));
}

TEST(SpecIdTest, TheCasesHereSetEveryHashedField) {
  std::set<std::string> all;
  std::set<std::string> set;
  for (const char* text : {kFullSpec, kTreeSpec, kImportSpec}) CollectFields(Proto<v1::Spec>(text), all, set);
  CollectFields(Proto<v1::Layer>(kFullLayer), all, set);
  EXPECT_EQ(set, all);
}

TEST(SpecIdTest, IdsAndLabelsNeverChange) {
  const auto spec = Proto<v1::Spec>(kFullSpec);
  EXPECT_EQ(SpecId(spec), "c9a4c3ec660abd456e17ef49d9989727be4b9abfd80b10f63926b8220d625ef5");
  EXPECT_EQ(FamilyId(spec), "68d9ec117f30ec66c75862029cd734478b154ec215527010bcfa932dc0e75d76");
  EXPECT_EQ(VariantLabel(spec, ShippedCatalog()), "cu112.sm86.avx2.h3b98611c");
  EXPECT_EQ(SpecId(Proto<v1::Spec>(kTreeSpec)), "8a56a3cdd73c5fe6e61623440bd5a9ac9cf85517795af091fb3c3e28050aa0e1");
  EXPECT_EQ(SpecId(Proto<v1::Spec>(kImportSpec)), "e6ed73f742db8ff6dbd5eba6118c1fe1c6bc90bff71345aea974be87ea1ecb8c");
}

TEST(SpecIdTest, CacheKeysNeverChange) {
  const auto spec = Proto<v1::Spec>(kFullSpec);
  EXPECT_EQ(WithLayerKey(Proto<v1::Layer>(kFullLayer)).key(), "a46631d56f140ade60b9574a72fabfee");
  v1::Job job;
  *job.mutable_spec() = spec;
  EXPECT_THAT(CacheNamespaces(job, "f"),
              ElementsAre("1fbee518483190ec10bab5d163a0a230", "b6276a0ebb96dac9f92bdf47c123be0f"));
  EXPECT_EQ(FetchCacheKeys(spec, "2.31").own, "57a5a5ad7e27dabfbd36a3a6db6aa2ff");
  EXPECT_EQ(DependencyCacheKeys(spec, "2.31").own, "9ecfc3604072e14f201c2d22e960e0f1");
}

}  // namespace
}  // namespace wheelfarm
