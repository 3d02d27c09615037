#pragma once

#include <deque>
#include <optional>

#include "tune/sizes/size_process.hpp"
#include "tune/sizes/tiling.hpp"
#include "tune/strategies/history.hpp"
#include "tune/subject.hpp"

namespace tilewise::search {

/// What has been tried at each size of one subject, and what that says of any configuration at any
/// size. A *loss* is the logarithm of how many times worse a result is than its size's best.
class SizeModel {
 public:
  /// Throws InputError unless the subjects have the same parameters and constants.
  SizeModel(std::span<const Subject> subjects, std::uint64_t seed);

  std::span<const Variables> sizes() const { return sizes_; }
  History& history(std::size_t size) { return histories_[size]; }
  /// By the name that its driver gives it.
  void set_device(std::string_view product) { tiling_.set_device(product); }

  /// One that is known already, or is outside that size's space, is ignored.
  void record(std::size_t size, const Configuration& configuration, double cost);
  /// Infinite if it failed or is outside the space, and nothing if it has not been tried.
  std::optional<double> measured_loss(std::size_t size, const Configuration& configuration) const;
  /// Those whose loss is at most `most` at some size, best first.
  std::vector<Configuration> leaders(double most) const;

  /// The logarithm of the cost to expect before any run, but for a constant of each size. It is
  /// zero without a forecast.
  double forecast(const Variables& size, const Configuration& configuration) const;
  bool has_forecast() const { return forecast_ || tiling_.has_forecast(); }

  /// The loss to expect at a size that need not have been tuned.
  std::vector<double> expected_losses(const Variables& size,
                                      std::span<const Configuration> configurations);
  /// The expected improvement of trying each at a tuned size.
  std::vector<double> expected_gains(std::size_t size,
                                     std::span<const Configuration> configurations);

 private:
  struct SizeAxis {
    std::string name;
    /// Of a magnitude's logarithm.
    double middle = 0;
    /// For any other constant, an axis says whether it has this value.
    std::optional<Value> kind;
  };

  void add_axes();
  std::vector<double> losses(std::size_t size) const;
  SizedRows empty_rows() const;
  double forecast_of_best(std::size_t size) const;
  /// Adds a row, and returns its prior mean: how far it is forecast to lie above `best`.
  double describe(const Variables& size, const Configuration& configuration, double best,
                  SizedRows& rows) const;
  std::vector<Prediction> predict(const Variables& size,
                                  std::span<const Configuration> configurations);
  void fit_around(std::size_t size);

  std::vector<Variables> sizes_;
  std::deque<History> histories_;
  /// Every value of each parameter at any size, with no constraints.
  Space whole_space_;
  Encoder encoder_;
  Tiling tiling_;
  Forecast forecast_;
  std::vector<SizeAxis> axes_;
  /// The pairs of a magnitude and a parameter that may tile it, whatever their names.
  std::vector<std::pair<std::string, std::size_t>> pairings_;
  std::unique_ptr<SizeProcess> process_;
  Spread spread_;
  std::size_t runs_ = 0;
  std::size_t runs_when_learnt_ = 0;
  /// The runs, the pending runs and the size for which the process was last fitted.
  std::optional<std::array<std::size_t, 3>> fitted_for_;
};

}  // namespace tilewise::search
