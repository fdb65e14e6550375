#include "exporter/families.hpp"

#include "base/text.hpp"

namespace pinledger::exporter {

Labels operator+(Labels labels, const Labels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

void Families::add_value(const Metric& metric, Labels labels, double value) {
  for (auto& [name, text] : labels) text = printable(text);
  Family& family = families_[metric.name];
  family.help = metric.help;
  family.series[std::move(labels)] += value;
}

std::vector<prometheus::MetricFamily> Families::finish() const {
  std::vector<prometheus::MetricFamily> result;
  for (const auto& [name, family] : families_) {
    prometheus::MetricFamily& out = result.emplace_back();
    out.name = name;
    out.help = family.help;
    out.type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    for (const auto& [labels, value] : family.series) {
      prometheus::ClientMetric& series = out.metric.emplace_back();
      for (const auto& [label, text] : labels) series.label.push_back({std::string(label), text});
      series.counter.value = series.gauge.value = value;
    }
  }
  return result;
}

}  // namespace pinledger::exporter
