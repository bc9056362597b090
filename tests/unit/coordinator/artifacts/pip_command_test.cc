#include "coordinator/artifacts/wheel_repository.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(PipCommandTest, TrustsAPlainHttpHostThatPipWouldIgnore) {
  auto wheel =
      Proto<v1::Wheel>("spec { package: 'tensorflow' } version: '2.8.1+cpu' variant: 'cpu' has_dependencies: true");
  AddPipLinks("http://head:7071", wheel);
  EXPECT_EQ(wheel.pip_command(),
            "pip install --extra-index-url http://head:7071/variants/cpu/simple/ --trusted-host head:7071 "
            "tensorflow==2.8.1+cpu");
  AddPipLinks("https://head/farm", wheel);
  EXPECT_EQ(wheel.pip_command(),
            "pip install --extra-index-url https://head/farm/variants/cpu/simple/ tensorflow==2.8.1+cpu");
}

}  // namespace
}  // namespace wheelfarm
