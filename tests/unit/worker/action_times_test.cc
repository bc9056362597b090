#include "worker/build/action_times.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <sys/stat.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// The events below have the categories and the order that Bazel 4.2.3, 6.5.0 and 7.4.1 give them.
class ActionTimesTest : public testing::Test {
 protected:
  void Event(const std::string& category, const std::string& name, int64_t start_ms, int64_t duration_ms, int thread) {
    absl::StrAppendFormat(&trace,
                          R"(    {"cat":"%s","name":"%s","ph":"X","ts":%d,"dur":%d,"pid":1,"args":{"tid":7},"tid":%d},)"
                          "\n",
                          category, name, start_ms * 1000, duration_ms * 1000, thread);
  }

  void Action(const std::string& name, int64_t start_ms, int64_t duration_ms, int thread = 1) {
    Event("action processing", name, start_ms, duration_ms, thread);
  }

  void Critical(const std::string& name, int64_t start_ms, int64_t duration_ms) {
    Event("critical path component", "action '" + name + "'", start_ms, duration_ms, 0);
  }

  v1::BuildProfile Read() const {
    v1::BuildProfile profile;
    Must(ReadActionTimes(directory.Write("profile.json", trace), profile));
    return profile;
  }

  static std::vector<std::string> Listed(const google::protobuf::RepeatedPtrField<v1::BuildProfile::Action>& actions) {
    std::vector<std::string> texts;
    for (const auto& action : actions) texts.push_back(absl::StrCat(action.description(), " ", action.duration_ms()));
    return texts;
  }

  const TempDirectory directory;
  std::string trace = "{\"otherData\":{},\"traceEvents\":[\n";
};

TEST_F(ActionTimesTest, TheWaitForACoreDoesNotCount) {
  Event("Remote execution process wall time", "CppCompile", 0, 1200, 1);
  Event("action resource lock", "Acquiring resources for: b", 0, 1250, 2);
  Action("a", 0, 1250, 1);
  Event("Local execution process wall time", "CppCompile", 1250, 600, 2);
  Action("b", 0, 1900, 2);
  Event("action resource lock", "too short to be timed", 0, 1900, 3);
  Action("too short to be timed", 0, 1930, 3);
  EXPECT_THAT(Listed(Read().slowest_actions()), ElementsAre("a 1200", "b 600", "too short to be timed 30"));
}

TEST_F(ActionTimesTest, TheWaitForAHelperDoesNotCount) {
  Event("remote action execution", "execute remotely", 100, 1800, 1);
  Event("Remote execution process wall time", "execute", 700, 1200, 1);
  Action("helped", 0, 2000, 1);
  Event("remote action execution", "execute remotely", 0, 3000, 2);
  Event("Local execution process wall time", "CppCompile", 3000, 800, 2);
  Action("handed back", 0, 3900, 2);
  Event("remote action execution", "execute remotely", 0, 5000, 3);
  Action("short", 0, 5020, 3);
  EXPECT_THAT(Listed(Read().slowest_actions()), ElementsAre("helped 1200", "handed back 800", "short 20"));
}

TEST_F(ActionTimesTest, Bazel4TimesOnlyTheWholeRemoteCall) {
  Event("remote action execution", "execute remotely", 300, 1800, 1);
  Action("helped", 0, 2200, 1);
  EXPECT_THAT(Listed(Read().slowest_actions()), ElementsAre("helped 1800"));
}

TEST_F(ActionTimesTest, APartCountsOnlyForTheActionThatContainsIt) {
  Event("action resource lock", "discovering inputs", 0, 400, 1);
  Action("later", 500, 700, 1);
  EXPECT_THAT(Listed(Read().slowest_actions()), ElementsAre("later 700"));
}

TEST_F(ActionTimesTest, TheCriticalPathHasNoWaitsAndKeepsItsLongestActionsInOrder) {
  Event("Local execution process wall time", "CppCompile", 2000, 900, 1);
  Action("compile", 10, 2990, 1);
  Action("compile", 5000, 100, 2);
  Action("archive", 3000, 200);
  Action("link", 3200, 1500);
  Action("copy", 4700, 300);
  Critical("compile", 0, 3000);
  Critical("archive", 3000, 200);
  Critical("link", 3200, 1500);
  Critical("copy", 4700, 300);
  Event("critical path component", "runfiles for //a", 5000, 50, 0);
  EXPECT_EQ(Read().critical_path_ms(), 900 + 200 + 1500 + 300 + 50);
  EXPECT_THAT(Listed(Read().critical_path()), ElementsAre("compile 900", "link 1500", "copy 300"));
}

TEST_F(ActionTimesTest, TheCriticalPathIsNeverShorterThanOneAction) {
  Action("slow", 0, 1200, 1);
  Event("action resource lock", "waited", 0, 1200, 2);
  Action("waited", 0, 1300, 2);
  EXPECT_EQ(Read().critical_path_ms(), 0) << "Bazel was killed before it wrote its path";
  Critical("waited", 0, 1300);
  EXPECT_EQ(Read().critical_path_ms(), 1200);
  EXPECT_THAT(Listed(Read().critical_path()), ElementsAre("slow 1200"));
}

TEST_F(ActionTimesTest, KeepsTheSlowestFiveOfAsManyActionsAsTensorFlowHas) {
  for (int index = 0; index < 40'000; ++index) Action(absl::StrCat("n", index), index, index % 9001, index % 500);
  EXPECT_THAT(Listed(Read().slowest_actions()),
              ElementsAre("n9000 9000", "n18001 9000", "n27002 9000", "n36003 9000", "n8999 8999"));
}

TEST_F(ActionTimesTest, ADescriptionIsUnescapedPrintableAndShort) {
  Action(R"(a \"ts\":5 \\ \u001b[2J\n\u202e)", 0, 30);
  Action("\xff\xfe \\q", 0, 20);
  Action(std::string(5000, 'x'), 0, 10);
  const std::vector<std::string> listed = Listed(Read().slowest_actions());
  ASSERT_EQ(listed.size(), 3);
  EXPECT_THAT(listed[0], testing::StartsWith(R"(a "ts":5 \ ?[2J )"));
  EXPECT_THAT(listed[0], Not(HasSubstr("\xe2\x80\xae")));
  EXPECT_EQ(listed[1], "?? \\q 20");
  EXPECT_EQ(listed[2], std::string(200, 'x') + "... 10");
}

TEST_F(ActionTimesTest, SkipsLinesThatAreTooLongMalformedOrCutShort) {
  Action(std::string(1 << 20, 'x'), 0, 900);
  Action("negative", 0, -5);
  Action("for ever", 0, INT64_MAX / 1000);
  trace += "{\"cat\":\"action processing\",\"name\":\"open\\\n";
  trace += R"({"cat":"action processing","name":"a","ts":0,"dur":99999999999999999999999,"tid":1})"
           "\n";
  Action("whole", 0, 10);
  Action("cut", 0, 500);
  trace.resize(trace.size() - 3);
  EXPECT_THAT(Listed(Read().slowest_actions()), ElementsAre("whole 10"));
}

TEST_F(ActionTimesTest, ReadsNoLinkPipeOrHugeFileAndLeavesOtherFieldsAlone) {
  Action("a", 0, 10);
  const fs::path file = directory.Write("file", trace);
  fs::create_symlink(file, directory / "link");
  ASSERT_EQ(mkfifo((directory / "pipe").c_str(), 0600), 0);
  fs::resize_file(directory.Write("huge", trace), int64_t{2} << 30);
  auto profile = Proto<v1::BuildProfile>("actions_failed_on_helpers: 3");
  for (const char* name : {"link", "pipe", "huge", "missing", "."})
    EXPECT_FALSE(ReadActionTimes(directory / name, profile).ok()) << name;
  EXPECT_TRUE(profile.slowest_actions().empty());
  Must(ReadActionTimes(file, profile));
  EXPECT_EQ(profile.slowest_actions_size(), 1);
  EXPECT_EQ(profile.actions_failed_on_helpers(), 3);
}

}  // namespace
}  // namespace wheelfarm
