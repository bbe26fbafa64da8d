//! Writes a random sequential program of small functions and short loops. Each runs many times, and takes
//! some of its ways only late, when the faster copy of its code is in use.

use fastrand::Rng;

const VARIABLES: [&str; 5] = ["a", "b", "c", "v[1]", "g"];
const LEAVES: usize = 6;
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
        let (before, own, after) = (writer.block(1, &[]), writer.repeated(), writer.block(1, &[]));
        text += &format!(
            "int kernel{kernel}{head}int n = late % 4;\n{before}{own}{after}return a + b + c + v[1];\n}}\n"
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

    /// `exits` are the statements that may leave it.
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
                    let (condition, [yes, no]) =
                        (self.condition(), [(); 2].map(|()| self.block(depth - 1, exits)));
                    format!("if ({condition}) {{\n{yes}}} else {{\n{no}}}\n")
                }
            }
        };
        (0..4).map(statement).collect::<Vec<_>>()[self.random.usize(..4)..].concat()
    }

    fn repeated(&mut self) -> String {
        let depth = self.random.u32(..3);
        let (free, bound) =
            (self.block(depth, &["break", "continue", "return c"]), self.block(depth, &["continue"]));
        let inner = match self.random.u8(..7) {
            0 => format!("while (n-- > 0) {{\n{free}}}\n"),
            1 => format!("do {{\n{free}}} while (--n > 0);\n"),
            2 => format!("for (late < 9 || (a = 1); n > 0; n--) {{\n{free}}}\n"),
            3 => format!("#pragma omp parallel for\nfor (int i = 0; i < n; i++) {{\n{bound}}}\n"),
            4 => {
                format!("#pragma omp parallel\n#pragma omp for\nfor (int i = 0; i < n; i++) {{\n{bound}}}\n")
            }
            5 => self.block(0, &[]) + &self.block(0, &[]),
            _ => format!("for (int i = 0; i < n; i++) {{\n{free}}}\n"),
        };
        if self.random.bool() {
            inner
        } else {
            format!("for (int round = 0; round < 2; round++) {{\n{inner}}}\n")
        }
    }
}
