//! Writes a random MPI program that can't deadlock, with many kinds of send, receive and completion.
//!
//! Each payload holds the line, rank and iteration of its send. The receiver logs these to `pairs.RANK`, beside
//! those of its receive, as in `31/0#1 58/2#1`. That is the notation in which the tests name sync events.

use fastrand::Rng;

pub const MOST_ITERATIONS: u32 = 4;

const PRELUDE: &str = r#"#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
static int rank, size, g;
static FILE *out;
static MPI_Comm copy, reversed, half;
static void note(const int *payload, int line, int i) {
  fprintf(out, "%d/%d#%d %d/%d#%d\n", payload[0], payload[1], payload[2] + 1, line, rank, i + 1);
}
static int mix(int *into, int value) { return *into = (*into + value) % 7; }
"#;

struct Writer {
    random: Rng,
    ranks: u32,
    text: String,
    /// How many suffixes have been used to make the names of labels and counters unique.
    labels: usize,
}

#[derive(Clone, Copy)]
struct Message {
    from: u32,
    to: u32,
    tag: u32,
}

/// A message with the last arguments of its two calls, as C text.
struct MessageCalls {
    message: Message,
    /// `DESTINATION, TAG, COMM`.
    to: String,
    /// `SOURCE, TAG, COMM`, perhaps with wildcards.
    from: String,
}

/// The source, and its rank count.
pub fn generate(seed: u64) -> (String, u32) {
    let mut random = Rng::with_seed(seed);
    let mut writer = Writer { ranks: random.u32(2..=4), random, text: PRELUDE.into(), labels: 0 };
    let phases = writer.random.usize(3..6);
    for phase in 0..phases {
        writer.phase(phase);
    }
    writer.line("int main(void) {\nstatic char room[1 << 18], name[32];\nMPI_Init(0, 0);\nMPI_Buffer_attach(room, sizeof room);");
    writer.line("MPI_Comm_rank(MPI_COMM_WORLD, &rank);\nMPI_Comm_size(MPI_COMM_WORLD, &size);");
    writer.line("MPI_Comm_split(MPI_COMM_WORLD, rank ? 0 : MPI_UNDEFINED, 0, &half);\nMPI_Comm_dup(MPI_COMM_WORLD, &copy);");
    writer.line("MPI_Comm_split(copy, 0, -rank, &reversed);\nsprintf(name, \"pairs.%d\", rank);\nout = fopen(name, \"w\");");
    for phase in 0..phases {
        writer.line(&format!("phase{phase}(rank + {phase});\nMPI_Barrier(MPI_COMM_WORLD);"));
    }
    writer.line("fclose(out);\nreturn MPI_Finalize();\n}");
    (writer.text, writer.ranks)
}

impl Writer {
    fn line(&mut self, text: &str) {
        self.text += text;
        self.text.push('\n');
    }

    fn next_line(&self) -> usize {
        self.text.lines().count() + 1
    }

    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.random.usize(..options.len())]
    }

    fn value(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 1 } else { 5 }) {
            0 | 1 => self.pick(&["a", "b", "s.x", "s.y", "v[1]", "g", "rank", "size", "i", "0", "2"]).into(),
            2 => format!("({} + {}) % 5", self.value(depth - 1), self.value(0)),
            3 => format!(
                "({} ? {} : {})",
                self.condition(depth - 1),
                self.value(depth - 1),
                self.value(depth - 1)
            ),
            _ => format!("({})", self.condition(depth - 1)),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 1 } else { 5 }) {
            0 | 1 => {
                format!("{} {} {}", self.value(depth), self.pick(&["<", "==", "!=", ">="]), self.value(0))
            }
            2 => format!("!({})", self.condition(depth - 1)),
            _ => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.pick(&["&&", "||"]),
                self.condition(depth - 1)
            ),
        }
    }

    /// Writes sequential code that always ends and touches no message. Another such block goes between its parts.
    fn noise(&mut self, depth: u32) {
        for _ in 0..self.random.usize(..3) {
            let target = self.pick(&["a", "b", "s.x", "s.y", "v[0]", "g"]);
            let value = self.value(2);
            let condition = self.condition(2);
            self.labels += 1;
            let id = self.labels;
            let parts = match self.random.u8(..if depth == 0 { 3 } else { 10 }) {
                0 | 1 => vec![format!("{target} = {value};")],
                2 => vec![format!("if (mix(&{target}, {value}) > 2) b = 1;")],
                3 => vec![format!("if ({condition}) {{"), "} else {".into(), "}".into()],
                4 => vec![
                    format!("for (int n{id} = 0; n{id} < 2; n{id}++) {{"),
                    format!("if ({condition}) {};", self.pick(&["break", "continue"])),
                    "}".into(),
                ],
                5 => vec![
                    format!("switch ({value}) {{\ncase 0:;"),
                    "case 1:;".into(),
                    format!("break;\n{}:;", self.pick(&["default", "case 2"])),
                    "}".into(),
                ],
                6 => {
                    vec![format!("{{ int n{id} = 2;\nwhile (n{id}-- > 0 && {condition}) {{"), "} }".into()]
                }
                7 => vec![format!("{{ int n{id} = 0;\ndo {{"), format!("}} while (++n{id} < 2); }}")],
                8 => vec![
                    format!("{{ int n{id} = 0;\nback{id}:;"),
                    format!("if (n{id}++ < 1) goto back{id}; }}"),
                ],
                _ => vec![format!("if ({condition}) goto past{id};"), format!("past{id}:;")],
            };
            for (index, part) in parts.iter().enumerate() {
                if index > 0 {
                    self.noise(depth - 1);
                }
                self.line(part);
            }
        }
    }

    fn phase(&mut self, number: usize) {
        let times = self.random.u32(2..=MOST_ITERATIONS);
        let comm = self.pick(&["MPI_COMM_WORLD", "copy", "reversed"]);
        let ranks = self.ranks;
        let peer = move |rank: u32| if comm == "reversed" { ranks - 1 - rank } else { rank };
        let message = |random: &mut Rng| Message {
            from: random.u32(..ranks),
            to: random.u32(..ranks),
            tag: random.u32(..2),
        };
        let messages: Vec<_> = (0..self.random.usize(2..7)).map(|_| message(&mut self.random)).collect();
        // For each rank, bit 0 makes its receives take any source, and bit 1 any tag. All of a rank's receives have
        // the same wildcards, so none of them can take a message that another one needs.
        let wildcards: Vec<u8> = (0..ranks).map(|_| self.random.u8(..4)).collect();
        let with_calls = |&message: &Message| {
            let bits = wildcards[message.to as usize];
            let source = if bits & 1 == 0 { peer(message.from).to_string() } else { "MPI_ANY_SOURCE".into() };
            let tag = if bits & 2 == 0 { message.tag.to_string() } else { "MPI_ANY_TAG".into() };
            MessageCalls {
                message,
                to: format!("{}, {}, {comm}", peer(message.to), message.tag),
                from: format!("{source}, {tag}, {comm}"),
            }
        };
        let calls: Vec<MessageCalls> = messages.iter().map(with_calls).collect();

        self.line(&format!("static void phase{number}(int a) {{\nstruct {{ int x, y; }} s = {{1, 2}};\nint b = 0, i = 0, v[2] = {{0, 1}};"));
        self.line("int sends = 0, receives = 0, flag, index, done, indices[32], in[3];\nMPI_Request sending[32], receiving[32], one;\nMPI_Status status;\nMPI_Message found;");
        for index in 0..messages.len() {
            self.line(&format!("int out{index}[{times}][3], in{index}[{times}][3];"));
        }
        self.noise(2);
        match self.random.u8(..5) {
            0 => self.ring(times, comm),
            1 | 2 => self.receives_first(times, &calls),
            _ => self.sends_first(times, &calls),
        }
        self.line("MPI_Waitall(sends, sending, MPI_STATUSES_IGNORE);");
        self.noise(2);
        self.line("}");
    }

    fn send(&mut self, index: usize, message: Message, to: &str, modes: &[&str]) {
        let buffer = format!("out{index}[i]");
        let mode = self.pick(modes);
        let line = self.next_line() + 5;
        self.line(&format!(
            "if (rank == {}) {{\n{buffer}[0] = {line};\n{buffer}[1] = rank;\n{buffer}[2] = i;",
            message.from
        ));
        let condition = self.condition(1);
        self.line(&format!("if ({condition}) {buffer}[1] = rank;"));
        self.line(&format!(
            "MPI_{mode}({buffer}, 3, MPI_INT, {to}{});\n}}",
            if mode.starts_with('I') { ", &sending[sends++]" } else { "" }
        ));
    }

    /// Logs the message in `buffer` as received on `line`, and uses it in some def-use pairs.
    fn consume(&mut self, buffer: &str, line: usize) {
        let condition = self.condition(1);
        self.line(&format!(
            "note({buffer}, {line}, i);\nif ({buffer}[2] > 0 && {condition}) a = {buffer}[1];"
        ));
        self.line(&format!("if ({condition}) {buffer}[0] = 0;\nb = {buffer}[0] % 3;"));
    }

    /// All sends come first. None of them blocks, so the receives may.
    fn sends_first(&mut self, times: u32, calls: &[MessageCalls]) {
        self.line(&format!("for (i = 0; i < {times}; i++) {{"));
        for (index, MessageCalls { message, to, .. }) in calls.iter().enumerate() {
            self.send(index, *message, to, &["Isend", "Ibsend", "Issend", "Bsend"]);
        }
        self.noise(1);
        for MessageCalls { message, from, .. } in calls {
            let comm = from.rsplit(' ').next().unwrap();
            let (before, call, after) = match self.random.u8(..6) {
                0 => (
                    format!("MPI_Probe({from}, &status);"),
                    format!("MPI_Recv(in, 3, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, {comm}, &status);"),
                    "",
                ),
                1 => (
                    format!("MPI_Mprobe({from}, &found, &status);"),
                    "MPI_Mrecv(in, 3, MPI_INT, &found, MPI_STATUS_IGNORE);".into(),
                    "",
                ),
                2 => (
                    String::new(),
                    format!("MPI_Irecv(in, 3, MPI_INT, {from}, &one);"),
                    "MPI_Wait(&one, MPI_STATUS_IGNORE);",
                ),
                3 => (
                    String::new(),
                    format!("MPI_Irecv(in, 3, MPI_INT, {from}, &one);"),
                    "do { usleep(200); MPI_Test(&one, &flag, &status); } while (!flag);",
                ),
                _ => (String::new(), format!("MPI_Recv(in, 3, MPI_INT, {from}, MPI_STATUS_IGNORE);"), ""),
            };
            self.line(&format!("if (rank == {}) {{\n{before}", message.to));
            let line = self.next_line();
            self.line(&format!("{call}\n{after}"));
            self.consume("in", line);
            self.line("}");
        }
        self.line("}");
    }

    /// All receives are posted first, so any send mode works. The sends come in reverse, so that the receives do not
    /// complete in the order in which they were posted.
    fn receives_first(&mut self, times: u32, calls: &[MessageCalls]) {
        self.line(&format!("for (i = 0; i < {times}; i++) {{"));
        let first = self.next_line();
        for (index, MessageCalls { message, from, .. }) in calls.iter().enumerate() {
            self.line(&format!(
                "if (rank == {}) MPI_Irecv(in{index}[i], 3, MPI_INT, {from}, &receiving[receives++]);",
                message.to
            ));
        }
        self.line(&format!("}}\nMPI_Barrier(MPI_COMM_WORLD);\nfor (i = 0; i < {times}; i++) {{"));
        for (index, MessageCalls { message, to, .. }) in calls.iter().enumerate().rev() {
            self.send(index, *message, to, &["Send", "Ssend", "Rsend", "Bsend", "Isend", "Irsend"]);
        }
        let completion = self.pick(&[
            "MPI_Waitall(receives, receiving, MPI_STATUSES_IGNORE);",
            "while (receives--) MPI_Wait(&receiving[receives], &status);",
            "do MPI_Waitany(receives, receiving, &index, MPI_STATUS_IGNORE); while (index != MPI_UNDEFINED);",
            "do MPI_Waitsome(receives, receiving, &done, indices, MPI_STATUSES_IGNORE); while (done != MPI_UNDEFINED);",
            "do { usleep(200); MPI_Testall(receives, receiving, &flag, MPI_STATUSES_IGNORE); } while (!flag);",
            "do { usleep(200); MPI_Testany(receives, receiving, &index, &flag, &status); } while (!flag || index != MPI_UNDEFINED);",
            "do { usleep(200); MPI_Testsome(receives, receiving, &done, indices, MPI_STATUSES_IGNORE); } while (done != MPI_UNDEFINED);",
        ]);
        self.line(&format!("}}\n{completion}\nfor (i = 0; i < {times}; i++) {{"));
        for (index, MessageCalls { message, .. }) in calls.iter().enumerate() {
            self.line(&format!("if (rank == {}) {{", message.to));
            self.consume(&format!("in{index}[i]"), first + index);
            self.line("}");
        }
        self.line("}");
    }

    fn ring(&mut self, times: u32, comm: &str) {
        self.line(&format!("int place;\nMPI_Comm_rank({comm}, &place);\nfor (i = 0; i < {times}; i++) {{"));
        let line = self.next_line() + 1;
        let source = self.pick(&["(place + size - 1) % size", "MPI_ANY_SOURCE"]);
        self.line(&format!("int mine[3] = {{{line}, rank, i}};"));
        self.line(&format!("MPI_Sendrecv(mine, 3, MPI_INT, (place + 1) % size, 5, in, 3, MPI_INT, {source}, 5, {comm}, &status);"));
        self.consume("in", line);
        self.line("}");
    }
}
