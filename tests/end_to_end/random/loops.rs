//! Writes a random sequential program of small functions and short loops, to test the optimised probes.
//!
//! Optimised code switches to a copy with fewer probes once a loop's usual path is covered. So each function here
//! runs 40 times, and takes some branches only at a late call, when that copy is in use.

use fastrand::Rng;

const VARIABLES: [&str; 5] = ["a", "b", "c", "v[1]", "g"];
/// How many small functions there are, which the others call.
const LEAVES: usize = 6;
/// How many functions with a loop there are.
const KERNELS: usize = 24;

struct Writer {
    random: Rng,
    /// How many of the small functions may be called.
    leaves: usize,
}

pub fn generate(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), leaves: 0 };
    let mut text = String::from("#include <stdio.h>\nstatic int g, late;\n");
    let head = "(int a, int b) {\nint c = 1, v[2] = {0, 1};\n";
    while writer.leaves < LEAVES {
        let body = writer.block(1, &["return b"]);
        text += &format!("static int leaf{}{head}{body}return a + c;\n}}\n", writer.leaves);
        writer.leaves += 1;
    }
    for kernel in 0..KERNELS {
        let before = writer.block(1, &[]);
        let repeated = writer.loop_nest();
        let after = writer.block(1, &[]);
        text += &format!(
            "int kernel{kernel}{head}int n = late % 4;\n{before}{repeated}{after}return a + b + c + v[1];\n}}\n"
        );
    }
    let calls = (0..KERNELS).map(|kernel| format!("sum = sum * 3 + kernel{kernel}(late % 5, late / 7);\n"));
    let calls = String::from_iter(calls);
    text + &format!(
        "int main(void) {{\nunsigned sum = 0;\nfor (; late < 40; late++) {{\n{calls}}}\nprintf(\"%u\\n\", sum);\n}}\n"
    )
}

impl Writer {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.random.usize(..options.len())]
    }

    fn condition(&mut self) -> String {
        let [one, other] = [(); 2].map(|()| self.pick(&VARIABLES));
        match self.random.u8(..5) {
            0 | 1 => format!("late == {}", self.random.u8(..50)),
            2 => format!("{one} > {other} {} late > {}", self.pick(&["&&", "||"]), self.random.u8(..50)),
            3 => format!("{one}-- > 2"),
            _ => format!("{one} < {other}"),
        }
    }

    /// One to four statements, nested at most `depth` deep. `exits` are the jumps that may leave the block.
    fn block(&mut self, depth: u32, exits: &[&str]) -> String {
        let statement = |_| {
            let [target, one, other] = [(); 3].map(|()| self.pick(&VARIABLES));
            match self.random.u8(..if depth == 0 { 4 } else { 8 }) {
                0 | 1 if self.leaves > 0 => {
                    format!("{target} = leaf{}({one}, {other}) % 7;\n", self.random.usize(..self.leaves))
                }
                0..4 => format!("{target} = ({one} + {other} + 1) % 7;\n"),
                4 if !exits.is_empty() => format!("if ({})\n{};\n", self.condition(), self.pick(exits)),
                4 | 5 => format!("if ({})\n{target} = {one};\n", self.condition()),
                6 => format!("{target} = late > {} ? {one} : {other};\n", self.random.u8(..50)),
                _ => {
                    let condition = self.condition();
                    let [yes, no] = [(); 2].map(|()| self.block(depth - 1, exits));
                    format!("if ({condition}) {{\n{yes}}} else {{\n{no}}}\n")
                }
            }
        };
        (0..4).map(statement).collect::<Vec<_>>()[self.random.usize(..4)..].concat()
    }

    /// A loop of a random kind, perhaps inside another. One time in seven, straight code stands in for the inner one.
    fn loop_nest(&mut self) -> String {
        let depth = self.random.u32(..3);
        let body = self.block(depth, &["break", "continue", "return c"]);
        // Nothing may jump out of an OpenMP loop.
        let parallel_body = self.block(depth, &["continue"]);
        let inner = match self.random.u8(..7) {
            0 => format!("while (n-- > 0) {{\n{body}}}\n"),
            1 => format!("do {{\n{body}}} while (--n > 0);\n"),
            2 => format!("for (late < 9 || (a = 1); n > 0; n--) {{\n{body}}}\n"),
            3 => format!("#pragma omp parallel for\nfor (int i = 0; i < n; i++) {{\n{parallel_body}}}\n"),
            4 => {
                format!(
                    "#pragma omp parallel\n#pragma omp for\nfor (int i = 0; i < n; i++) {{\n{parallel_body}}}\n"
                )
            }
            5 => self.block(0, &[]) + &self.block(0, &[]),
            _ => format!("for (int i = 0; i < n; i++) {{\n{body}}}\n"),
        };
        if self.random.bool() {
            inner
        } else {
            format!("for (int round = 0; round < 2; round++) {{\n{inner}}}\n")
        }
    }
}
