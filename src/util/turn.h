// How a long pass shares its device with the work that waits for it.
//
// A pass asks is_over() between pieces of a millisecond or so. If the answer is yes, it lets all of
// its threads stop and calls yield(). Other calls may then reach the device, and use its scratch
// memory. They may write slots of the pass's part, but the part does not grow.
#pragma once

#include <cstddef>
#include <utility>

namespace pgexact {

// This base class is a turn that never ends.
class Turn {
 public:
  virtual ~Turn() = default;

  static Turn* endless() {
    static Turn turn;
    return &turn;
  }

  // Quick, and for any thread. Once true, it stays so until yield().
  virtual bool is_over() { return false; }
  // For the thread that began the pass. Returns at the start of its next turn, or throws if nobody
  // wants its result any more.
  virtual void yield() {}
  // For any thread, once a pass has little left to do: the next may then begin beside it. Only a
  // device that has brief passes may call it.
  virtual void let_next_begin() {}
  // How many other passes were running when this one began. Only brief ones have any.
  virtual size_t company() const { return 0; }

  // `kept` is shared scratch memory whose contents the pass still needs.
  template <class... Scratch>
  void yield_if_over(Scratch&... kept) {
    if (is_over()) yield_keeping(kept...);
  }

 private:
  void yield_keeping() { yield(); }

  template <class Scratch>
  void yield_keeping(Scratch& kept) {
    Scratch own = std::exchange(kept, {});
    yield();
    kept = std::move(own);
  }
};

}  // namespace pgexact
