#include "common/spec/patch.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

constexpr const char* kFirstFile =
    "diff --git a/a b/a\nindex 1..2 100644\n--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n";
constexpr const char* kSecondFile =
    "diff --git a/b b/b\nindex 3..4 100644\n--- a/b\n+++ b/b\n@@ -1 +1,2 @@\n--- dashes\n+first\n+second\n";

TEST(PatchTest, OneThatIsCutShortWithinAHunkOrAHeaderIsRefused) {
  const std::string whole = std::string(kFirstFile) + kSecondFile;
  EXPECT_EQ(Must(CleanPatch(whole, "it")), whole);
  // Around the end of the first file, what is left looks whole. A part of a line of context fails when it is applied.
  const std::size_t boundary = std::string(kFirstFile).size();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    if (size + std::string(" three\n").size() >= boundary && size <= boundary + std::string("diff --git").size())
      continue;
    EXPECT_FALSE(CleanPatch(whole.substr(0, size), "it").ok()) << whole.substr(0, size);
  }
}

TEST(PatchTest, WhatMailAndEditorsDoToAWholeOneIsNoCut) {
  const std::string first = kFirstFile;
  EXPECT_EQ(Must(CleanPatch(first.substr(0, first.size() - 1), "it")), first);
  EXPECT_EQ(Must(CleanPatch(first + "\n  \n", "it")), first);
  for (const std::string& text :
       {"Subject: a fix\n---\n a | 2 +-\n\n" + first + "-- \n2.39.5\n", first + "\\ No newline at end of file\n",
        first + "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n",
        std::string("--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-one\n+1\n\n")}) {
    EXPECT_EQ(CleanPatch(text, "it").value_or("refused"), text);
  }
}

}  // namespace
}  // namespace wheelfarm
