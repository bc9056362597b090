// The parts that several pages show.
#pragma once

#include "coordinator/http/call.h"

namespace wheelfarm {

// "3 min ago".
std::string Ago(const google::protobuf::Timestamp& stamp);
// "2026-03-01 14:05 UTC".
std::string ExactTime(const google::protobuf::Timestamp& stamp);
// From 0 to 100, with two decimals.
std::string Percent(double part, double whole);

// With a capital, unless it starts with a name, a path or a flag.
std::string Sentence(std::string text);

// Each has `text`.
template <typename Strings>
Views Texts(const Strings& strings) {
  Views views;
  for (const std::string& text : strings) views.push_back({{"text", text}});
  return views;
}

// Adds a row for facts.html, unless the value is empty.
void AddFact(Views& facts, const std::string& name, const std::string& value);
Views SpecFacts(const v1::Spec& spec);

// "CUDA 12.2 for 7.5, 8.6+PTX; avx2, fma; Python 3.11".
std::string FormatSpec(const v1::Spec& spec, const Catalog& catalog);

View JobRow(const v1::Job& job, const Catalog& catalog);
View WheelCard(const v1::Wheel& wheel, const Catalog& catalog);
View WorkerRow(const v1::Worker& worker);
Views CheckRows(const v1::Report& report);

// Adds what a form had, as "typed_NAME", so that it can be shown again.
void AddTyped(const HttpFields& fields, View& view);

}  // namespace wheelfarm
