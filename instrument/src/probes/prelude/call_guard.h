/* In C++, a call's site is a temporary of this type. Its destructor takes the site off the list of pending
 * calls, even if the call throws. */
namespace {
struct __vali_guard_STYLE : __vali_pushed {
  __attribute__((__always_inline__)) __vali_guard_STYLE(__vali_call **__latest, const __vali_call *__caller,
                                                        unsigned long __callee, unsigned __number) {
    __vali_push_STYLE(this, __latest, __caller, __callee, __number);
  }
  __attribute__((__always_inline__)) ~__vali_guard_STYLE() { __vali_pop_STYLE(this); }
};
}
