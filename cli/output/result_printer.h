#pragma once

#include <google/protobuf/message.h>

#include <iostream>
#include <string>

#include "common/base/json.h"
#include "common/base/text.h"

namespace wheelfarm {

// Prints a command's result on standard output, as JSON or as text for people. Progress and advice go to standard
// error instead, so that a script can read the result.
class ResultPrinter {
 public:
  explicit ResultPrinter(bool json) : json_(json) {}

  bool json() const { return json_; }

  // Prints `message` as JSON, or else prints `text`.
  void Print(const google::protobuf::Message& message, const std::string& text = "") const {
    std::cout << (json_ ? Json(message) : text);
  }

  // Prints one page of a listing that has `size` entries. As text, it also says on standard error how to get the next
  // page, or says `if_empty` there in place of an empty table.
  void PrintList(const google::protobuf::Message& response, int size, const std::string& table, const char* if_empty,
                 const std::string& next_page_token = "") const {
    Print(response, size == 0 ? "" : table);
    if (json_) return;
    if (size == 0) {
      std::cerr << if_empty << '\n';
    } else if (!next_page_token.empty()) {
      std::cerr << "there are more; add --page " << PrintableLine(next_page_token) << '\n';
    }
  }

 private:
  bool json_;
};

}  // namespace wheelfarm
