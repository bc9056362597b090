#include <random>
#include <thread>

#include "common/base/backoff.h"
#include "common/base/config_file.h"
#include "common/base/mutex.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(TextTest, AShellReadsEveryQuotedWordBackUnchanged) {
  std::mt19937 random(1);
  const std::string alphabet = "a '\"\\$`*;&|\n\t~#!(){}=-";
  std::vector<std::string> words = {"printf", "%s/"};
  std::string expected;
  for (int i = 0; i < 300; ++i) {
    std::string& word = words.emplace_back(random() % 6, ' ');
    for (char& c : word) c = alphabet[random() % alphabet.size()];
    expected += word + "/";
  }
  EXPECT_EQ(Must(RunAndCapture({"sh", "-c", ShellCommand(words)}, absl::Minutes(1))).text, expected);
}

TEST(TextTest, PrintableLineKeepsUnicodeAndDropsWhatSteersATerminal) {
  EXPECT_EQ(PrintableLine("größe\n\x1b[2J\xc2\x9b\xff\xed\xa0\x80"), "größe ?[2J??????");
  EXPECT_EQ(PrintableLine("ééé", 3), "éé...");
}

TEST(TextTest, EscapesForPagesAndUrls) {
  EXPECT_EQ(HtmlEscape("<a href=\"x\">&'"), "&lt;a href=&quot;x&quot;&gt;&amp;&#39;");
  EXPECT_EQ(UrlEscape("a-1.0+cpu/é"), "a-1.0%2Bcpu%2F%C3%A9");
}

TEST(ConfigFileTest, AVersionTypedAsANumberKeepsItsZero) {
  const TempDirectory directory;
  const ConfigFile file =
      Must(ConfigFile::Load(directory.Write("a.toml", "python = 3.10\r\nall = ['é', 2.10, 4] # é\r\n")));
  EXPECT_EQ(file.Text("python"), "3.10");
  EXPECT_THAT(file.Texts("all"), ElementsAre("é", "2.10", "4"));
  EXPECT_EQ(file.Finish(), absl::OkStatus());
}

TEST(ConfigFileTest, ReadsEveryEncodingThatEditorsSave) {
  using std::string_literals::operator""s;
  const TempDirectory directory;
  for (const std::string& bytes :
       {"a=7"s, "\xef\xbb\xbf\x61=7"s, "\xff\xfe\x61\0=\0\x37\0"s, "\xfe\xff\0a\0=\0\x37"s}) {
    EXPECT_EQ(Must(ConfigFile::Load(directory.Write("a.toml", bytes))).Integer("a", 0, 0, 9), 7);
  }
}

TEST(ConfigFileTest, NamesTheLineOfAWrongValue) {
  const TempDirectory directory;
  for (const std::string value : {"10", "1.5", "true", "'x'", "[1]"}) {
    const ConfigFile file = Must(ConfigFile::Load(directory.Write("a.toml", "\ncount = " + value)));
    EXPECT_EQ(file.Integer("count", 3, 0, 9), 3) << value;
    EXPECT_THAT(file.Finish().ToString(), HasSubstr("line 2: count must be a whole number from 0 to 9")) << value;
  }
}

TEST(ConfigFileTest, PathsStartAtTheFile) {
  const TempDirectory directory;
  EXPECT_EQ(Must(ConfigFile::Load(directory.Write("etc/a.toml", "at = '../tools/'"))).Path("at"), directory / "tools");
}

TEST(FilesTest, RemoveTreeLeavesWhatLinksPointAt) {
  const TempDirectory directory;
  const fs::path kept = directory.Write("outside/file", "kept");
  directory.Write("tree/locked/file", "gone");
  fs::create_directory_symlink(directory / "outside", directory / "tree/link");
  fs::permissions(directory / "tree/locked", fs::perms::none);
  Must(RemoveTree(directory / "tree"));
  EXPECT_FALSE(PathExists(directory / "tree"));
  EXPECT_EQ(Must(ReadFile(kept)), "kept");
}

TEST(BackoffTest, GrowsByItsFactorUpToItsMaximum) {
  const Backoff backoff{.first = absl::Seconds(1), .factor = 4, .max = absl::Seconds(20)};
  EXPECT_EQ(backoff.After(0), absl::Seconds(1));
  EXPECT_EQ(backoff.After(1), absl::Seconds(1));
  EXPECT_EQ(backoff.After(3), absl::Seconds(16));
  EXPECT_EQ(backoff.After(4), absl::Seconds(20));
  EXPECT_EQ(backoff.After(1'000'000'000), absl::Seconds(20));
}

TEST(BackoffTest, DoublesWithoutLimitByDefault) { EXPECT_EQ(Backoff{absl::Seconds(1)}.After(11), absl::Seconds(1024)); }

TEST(BackoffTest, DoesNotShortenAFirstPauseAboveTheMaximum) {
  EXPECT_EQ((Backoff{.first = absl::Hours(1), .max = absl::Minutes(1)}.After(5)), absl::Hours(1));
}

TEST(CondVarTest, WakesWhenAnotherThreadMakesTheConditionTrue) {
  for (const absl::Duration timeout : {absl::Minutes(10), absl::InfiniteDuration()}) {
    Mutex mutex;
    CondVar changed;
    bool ready = false;
    std::jthread setter;
    const MutexLock lock(mutex);
    // The setter can take the lock only once Wait has released it.
    setter = std::jthread([&] {
      const MutexLock setter_lock(mutex);
      ready = true;
      changed.NotifyAll();
    });
    EXPECT_TRUE(changed.Wait(
        mutex, [&] { return ready; }, timeout));
  }
}

TEST(CondVarTest, ReturnsFalseAfterATimeoutWithTheLockStillHeld) {
  Mutex mutex;
  CondVar changed;
  const MutexLock lock(mutex);
  for (const absl::Duration timeout : {absl::Seconds(-1), absl::ZeroDuration(), absl::Milliseconds(5)}) {
    EXPECT_TRUE(changed.Wait(
        mutex, [] { return true; }, timeout));
    EXPECT_FALSE(changed.Wait(
        mutex, [] { return false; }, timeout));
    std::thread([&] {
      if (!mutex.TryLock()) return;
      mutex.Unlock();
      ADD_FAILURE() << "the lock was released";
    }).join();
  }
}

}  // namespace
}  // namespace wheelfarm
