/* Reads and changes the tables of a *module*, which is any loaded object, whether the program or a library.
 * Both `process.c` and `mpi.c` include it. */
#include <elf.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#include <sys/mman.h>

/* What a module's dynamic section and program headers say. */
typedef struct {
  const struct dl_phdr_info *module;
  uintptr_t values[DT_NUM], gnu_hash;
  ElfW(Sym) *symbols;
  const char *names;
} module_tables;

static int starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

/* The loadable segment of `module` that holds `address`, or null. */
static const ElfW(Phdr) *segment_of(const struct dl_phdr_info *module, const void *address) {
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
    if (segment->p_type == PT_LOAD && (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return segment;
  return NULL;
}

/* glibc turns the entries of a dynamic section into addresses; other loaders leave them as offsets. */
static void *address_in(const struct dl_phdr_info *module, uintptr_t value) {
  return (void *)(value < module->dlpi_addr ? module->dlpi_addr + value : value);
}

static module_tables tables_of(const struct dl_phdr_info *module) {
  module_tables tables = {module};
  for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
    if (segment->p_type != PT_DYNAMIC) continue;
    for (const ElfW(Dyn) *entry = (void *)(module->dlpi_addr + segment->p_vaddr); entry->d_tag != DT_NULL; entry++) {
      if (entry->d_tag > 0 && entry->d_tag < DT_NUM) tables.values[entry->d_tag] = entry->d_un.d_val;
      if (entry->d_tag == DT_GNU_HASH) tables.gnu_hash = entry->d_un.d_val;
    }
  }
  tables.symbols = address_in(module, tables.values[DT_SYMTAB]);
  tables.names = address_in(module, tables.values[DT_STRTAB]);
  return tables;
}

/* A position among the words of a module that the loader fills with the address of a symbol. Start with
 * `{tables}`. */
typedef struct {
  const module_tables *tables;
  size_t position;
  const ElfW(Sym) *symbol;
  const char *name;
  uintptr_t *slot;
} import_cursor;

/* Moves on to the next import. Gives 0 after the last. */
static int next_import(import_cursor *import) {
  const module_tables *tables = import->tables;
  const uintptr_t *values = tables->values;
  size_t call_count = values[DT_PLTREL] == DT_RELA ? values[DT_PLTRELSZ] / sizeof(ElfW(Rela)) : 0;
  while (import->position < call_count + values[DT_RELASZ] / sizeof(ElfW(Rela))) {
    size_t position = import->position++;
    const ElfW(Rela) *table = address_in(tables->module, values[position < call_count ? DT_JMPREL : DT_RELA]);
    const ElfW(Rela) *entry = &table[position < call_count ? position : position - call_count];
    if (!ELF64_R_SYM(entry->r_info) || entry->r_addend) continue;
    import->symbol = &tables->symbols[ELF64_R_SYM(entry->r_info)];
    import->name = tables->names + import->symbol->st_name;
    import->slot = (uintptr_t *)(tables->module->dlpi_addr + entry->r_offset);
    return 1;
  }
  return 0;
}

/* Stores a word in a module, even where the loader has made it read-only. It gives 0 if that fails. */
static int overwrite(const struct dl_phdr_info *module, uintptr_t *place, uintptr_t value) {
  const ElfW(Phdr) *segment = segment_of(module, place);
  if (!segment) return 0;
  uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)place & -page_size;
  int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  for (segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
    uintptr_t start = module->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_RELRO && page >= (start & -page_size) && page < ((start + segment->p_memsz) & -page_size))
      protection = PROT_READ;
  }
  int is_protected = !(protection & PROT_WRITE);
  if (is_protected && mprotect((void *)page, page_size, protection | PROT_WRITE) != 0) return 0;
  *place = value;
  if (is_protected) mprotect((void *)page, page_size, protection);
  return 1;
}
