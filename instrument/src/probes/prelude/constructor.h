/* Registers the unit with the runtime before the program's own constructors run. A program that was linked
 * without vali-cc has no runtime yet, and loads it from the cache. */
static void __vali_linked(struct __vali_unit *) __attribute__((__weakref__("__vali_register")));
static void *__vali_look_up(void *, const char *) __attribute__((__weakref__("dlsym")));

__attribute__((__constructor__(101))) static void __vali_construct(void) {
  void *__found = (void *)__vali_linked, *__open;
  if (!__found && __vali_look_up && !(__found = __vali_look_up(0, "__vali_register"))) {
    /* A direct reference to `dlopen` would make a static link warn. The flags are RTLD_LAZY | RTLD_GLOBAL. */
    if ((__open = __vali_look_up(0, "dlopen")) && ((void *(*)(const char *, int))__open)(__vali_library, 0x101))
      __found = __vali_look_up(0, "__vali_register");
  }
  if (__found) ((void (*)(struct __vali_unit *))__found)(&__vali_u);
}
