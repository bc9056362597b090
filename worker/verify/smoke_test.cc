#include "worker/verify/smoke_test.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <random>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

constexpr int kRows = 5;
constexpr int kDepth = 19;
constexpr int kColumns = 21;

using Matrix = std::vector<std::vector<int>>;

Matrix RandomMatrix(int rows, int columns, std::mt19937& random) {
  Matrix matrix(rows, std::vector<int>(columns));
  for (auto& row : matrix) {
    for (int& cell : row) cell = std::uniform_int_distribution(-9, 9)(random);
  }
  return matrix;
}

std::string MatrixToJson(const Matrix& matrix) {
  const auto row = [](std::string* out, const auto& cells) {
    absl::StrAppend(out, "[", absl::StrJoin(cells, ","), "]");
  };
  return absl::StrCat("[", absl::StrJoin(matrix, ",", row), "]");
}

template <typename Names>
std::set<int> CapabilityNumbers(const Names& names) {
  std::set<int> numbers;
  for (const absl::string_view name : names) numbers.insert(Capability::Parse(name).value_or(Capability()).number);
  return numbers;
}

absl::Status ValidateCuda(const std::string& output, const v1::Spec& spec) {
  ASSIGN_OR_RETURN(const std::string& cuda, ReportedValue(output, "cuda"));
  if (cuda != (spec.cuda().empty() ? "0" : "1")) {
    return absl::InvalidArgumentError(spec.cuda().empty() ? "it says that it has CUDA, but a CPU build was asked for"
                                                          : "it says that it was built without CUDA");
  }
  const std::string caps = ReportedValue(output, "caps").value_or("");  // Releases before 2.3 do not say.
  if (spec.cuda().empty() || caps.empty() ||
      CapabilityNumbers(absl::StrSplit(caps, ',')) == CapabilityNumbers(spec.caps())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("it says that it was built for ", Quoted(caps), ", but ",
                                                 absl::StrJoin(spec.caps(), ","), " was asked for"));
}

// In each of its wordings, TensorFlow's notice lists what the CPU has and the build lacks. For later features than
// these it tests macros that not every compiler defines.
absl::Status ValidateCpuNotice(const std::string& output, const v1::Spec& spec) {
  static const RE2 kNotice(
      R"((?:not compiled to use:|wasn't compiled to use|critical operations:|following instructions:)([ \w.]+))",
      RE2::Latin1);
  static const RE2 kCheckedFeatures(R"(sse3|sse4\.[12]|avx2?|avx512f|fma)");
  re2::StringPiece rest(output);
  for (std::string listed; RE2::FindAndConsume(&rest, kNotice, &listed);) {
    const std::vector<std::string> names = absl::StrSplit(LowerAndTrim(listed), ' ');
    for (const std::string& name : names) {
      if (RE2::FullMatch(name, kCheckedFeatures) && absl::c_linear_search(spec.isa(), name))
        return absl::InvalidArgumentError("it says that it was not compiled to use " + name + ", which was asked for");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReportedValue(const std::string& output, absl::string_view key) {
  std::string value;
  if (RE2::PartialMatch(output,
                        RE2(absl::StrCat("(?m)^smoke-test ", RE2::QuoteMeta(std::string(key)), "=(.*)$"), RE2::Latin1),
                        &value))
    return value;
  return absl::NotFoundError("the smoke test ended early");
}

MatmulProblem MatmulProblem::FromSeed(uint32_t seed) {
  std::mt19937 random(seed);
  const Matrix left = RandomMatrix(kRows, kDepth, random);
  const Matrix right = RandomMatrix(kDepth, kColumns, random);
  std::vector<int> product;
  for (const auto& row : left) {
    for (int column = 0; column < kColumns; ++column) {
      int& sum = product.emplace_back();
      for (int k = 0; k < kDepth; ++k) sum += row[k] * right[k][column];
    }
  }
  return {MatrixToJson(left), MatrixToJson(right), absl::StrJoin(product, ",")};
}

absl::StatusOr<std::string> ValidateImport(const std::string& output, const v1::Spec& spec) {
  ASSIGN_OR_RETURN(const std::string version, ReportedValue(output, "imported"));
  if (!IsImport(spec)) {  // Nothing was asked of an imported wheel.
    RETURN_IF_ERROR(ValidateCuda(output, spec));
    RETURN_IF_ERROR(ValidateCpuNotice(output, spec));
  }
  return absl::StrCat(spec.module(), " ", PrintableLine(version, 40), " was imported from the wheel's own files");
}

absl::StatusOr<std::string> ValidateProduct(const std::string& output, const MatmulProblem& problem,
                                            const std::string& device) {
  ASSIGN_OR_RETURN(const std::string product, ReportedValue(output, "product"));
  if (product != problem.product) {
    return absl::InvalidArgumentError(absl::StrCat("the product is wrong: it starts ", PrintableLine(product, 40),
                                                   " and the right one ", PrintableLine(problem.product, 40)));
  }
  if (const std::string used = ReportedValue(output, "device").value_or("");
      !absl::StrContains(LowerAndTrim(used), device + ":"))
    return absl::InvalidArgumentError(absl::StrCat("the product was made on ", Quoted(used), ", not on the ", device));
  const absl::StatusOr<std::string> convolution = ReportedValue(output, "convolution");
  if (convolution.ok() && *convolution != "right") return absl::InvalidArgumentError("a convolution is wrong");
  return absl::StrFormat("a random %dx%d by %dx%d product was exactly right in %s mode%s", kRows, kDepth, kDepth,
                         kColumns, PrintableLine(ReportedValue(output, "mode").value_or("an unknown"), 20),
                         convolution.ok() ? ", and a convolution was right" : "");
}

}  // namespace wheelfarm
