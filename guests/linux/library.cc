// What the C++ library asks of a kernel.
#include <chrono>
#include <condition_variable>
#include <future>
#include <iostream>
#include <random>

int main() {
  using namespace std::chrono_literals;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::cout << (std::condition_variable().wait_for(lock, 2ms) == std::cv_status::timeout) << '\n';
  std::promise<void> go;
  auto failure = std::async(std::launch::async, [&] { go.get_future().wait(), throw std::runtime_error("passed on"); });
  std::cout << (failure.wait_for(2ms) == std::future_status::timeout) << '\n';
  go.set_value();
  try {
    failure.get();
  } catch (const std::exception &error) {
    std::cout << error.what() << '\n';
  }
  std::random_device device;
  std::cout << (device() != device() || device() != device()) << '\n';
}
