#pragma once

#include <cstddef>
#include <vector>

namespace vrnn::detail {

/// A vector that records whether anyone but `Owner` has had write access, so that `Owner` can cache results about it.
/// The record is permanent, because the caller may keep a reference and write through it later.
template <class Item, class Owner>
class TrackedVector {
 public:
  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] bool empty() const { return items_.empty(); }

  [[nodiscard]] auto begin(this auto& self) { return self.get_items().begin(); }
  [[nodiscard]] auto end(this auto& self) { return self.get_items().end(); }
  [[nodiscard]] auto& front(this auto& self) { return self.get_items().front(); }
  [[nodiscard]] auto& back(this auto& self) { return self.get_items().back(); }
  auto& operator[](this auto& self, std::size_t index) { return self.get_items()[index]; }
  void push_back(Item item) { get_items().push_back(std::move(item)); }

  [[nodiscard]] const std::vector<Item>& get_items() const { return items_; }
  [[nodiscard]] std::vector<Item>& get_items() {
    is_exposed_ = true;
    return items_;
  }

 private:
  friend Owner;

  std::vector<Item> items_;
  bool is_exposed_ = false;
};

}  // namespace vrnn::detail
