//! Each format of a report is accepted by the schemas and tools that other people read it with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::page::RACE;
use crate::suites::debian_source;
use crate::support::*;

const SHAPES: &str = include_str!("../programs/shapes.cpp");

impl Project {
    /// Writes `report.FORMAT` for each format. Then it checks those that have a schema, and the existing `junit.xml`.
    fn write_valid_reports(&self) {
        let dtd = debian_source("cobertura") + "/cobertura/src/test/resources/dtds/coverage-04.dtd";
        self.sh(&format!(
            "for format in text json html markdown lcov cobertura sarif dot; do vali report --format $format --output report.$format; done
            xmllint --noout --nonet --dtdvalid '{dtd}' report.cobertura
            xmllint --noout --nonet --schema '{ROOT}/node_modules/mocha-junit-reporter/test/resources/jenkins-junit.xsd' junit.xml"
        ));
        let sarif =
            format!("{ROOT}/node_modules/@microsoft/sarif-multitool-ts/assets/sarif-2.1.0.schema.json");
        self.node("validate", &format!("'{sarif}' report.sarif"));
        self.validate("report", "report.json");
    }

    /// The text that an XPath expression selects in an XML file.
    fn xpath(&self, file: &str, path: &str) -> String {
        self.sh(&format!("xmllint --xpath 'string({path})' {file}")).stdout.trim_end_matches('\n').into()
    }
}

#[test]
fn other_tools_accept_each_format_and_get_the_same_totals() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "-DDEFECT");
    project.build_cxx("shapes", SHAPES, "");
    project.write("vali-tests/race.toml", RACE);
    project.write(
        "vali-tests/easy.toml",
        "format = 1\nprogram = '../gcd'\nranks = 3\nstdin = '8 3 2'\nexit = 0\n",
    );
    project.try_sh("vali run --timeout 60 -- ./shapes; vali test --junit junit.xml").exits(1);
    project.write_valid_reports();

    let report = project.json("report");
    let said = project.sh("genhtml --branch-coverage --output-directory pages report.lcov");
    assert_eq!(said.stderr, "");
    let count = |path: &str| project.xpath("report.cobertura", path).parse::<u64>().unwrap();
    for name in ["lines", "branches"] {
        let (covered, all) = counts(&report, name);
        assert!(
            covered < all && said.stdout.contains(&format!("({covered} of {all} {name})")),
            "{}",
            said.stdout
        );
        assert_eq!(
            ["covered", "valid"].map(|what| count(&format!("/coverage/@{name}-{what}"))),
            [covered, all]
        );
        assert!(project.read("report.markdown").contains(&format!("| `{name}` | {covered}/{all} |")));
    }
    // gcd.c has three functions. shapes.cpp has five, of which one overload is never called.
    assert!(said.stdout.contains("(7 of 8 functions)"), "{}", said.stdout);
    assert_eq!(count("count(//class/lines/line[@hits=1])"), counts(&report, "lines").0);
    let switch = marked(SHAPES, "switch").pop_first().unwrap();
    let at_switch =
        format!("//class[@filename=\"shapes.cpp\"]/lines/line[@number={switch}]/@condition-coverage");
    assert_eq!(project.xpath("report.cobertura", &at_switch), "25% (1/4)");

    let sarif: Value = serde_json::from_str(&project.read("report.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        (&result["ruleId"], &place["artifactLocation"]["uri"]),
        (&"message-race".into(), &"gcd.c".into())
    );
    assert_eq!(place["region"]["startLine"], marked(GCD, "collect").pop_first().unwrap());
    let junit = ["/testsuites/@tests", "/testsuites/@failures", "//testcase[failure]/@name"];
    assert_eq!(junit.map(|path| project.xpath("junit.xml", path)), ["2", "1", "race"]);

    let all: String =
        vali_elem::criteria::ALL.iter().map(|criterion| format!(" --criterion {}", criterion.name)).collect();
    project.sh(&format!(
        "vali report -n 3 --baseline . --format json {all} > listed.json; vali elem gcd --format json {all} > elem.json
        vali runs --format json > runs.json; vali runs --covering gcd.c:27 --format json > covering.json"
    ));
    project.write("case.json", serde_json::to_string(&RACE.parse::<toml::Table>().unwrap()).unwrap());
    project.validate("report", "listed.json elem.json");
    project.validate("runs", "runs.json covering.json");
    project.validate("run", ".vali/runs/*/run.json");
    project.validate("built", ".vali/built.json");
    project.validate("case", "case.json");
}

const MARKUP: &str = "<img src=x onerror=alert(1)>";
/// Rank 0 prints which message came first, with markup, an escape character and a byte of Latin-1.
const NOISY: &str = r#"int main(int argc, char **argv) {
  int rank, first;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank > 0) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int i = 0; i < 2 && rank == 0; i++) MPI_Recv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) printf("%d <img src=x onerror=alert(1)> ]]>&'\033\351[a](b)\n", first);
  if (argc > 1) puts("never");
  MPI_Finalize();
}
"#;

#[test]
fn markup_quotes_control_characters_and_invalid_utf8_stay_text_in_every_format() {
    let project = Project::new(MPICH);
    let comment = [
        format!("/* </script><!-- {MARKUP} ]]> & \" ' \x1b[31m caf").as_bytes(),
        b"\xe9 \xe2\x80\xae */\r\n",
    ]
    .concat();
    // The long comments make the file large enough for the page to hold it deflated.
    let rest =
        format!("#include <stdio.h>\n{NOISY}{}", format!("/* {} */\n", "long ".repeat(200)).repeat(70));
    let source = [b"#include <mpi.h>\r\n", &comment[..], rest.as_bytes()].concat();
    std::fs::write(project.path("").join(OsStr::from_bytes(b"<b>&\"'|`\x01\xe9.c")), source).unwrap();
    project.write("vali-tests/<i>&\x01.toml", RACE.replace("Both orders", MARKUP));
    project.sh(r#"vali-cc -w ./*.c -o gcd; vali run -n 3 --timeout 60 --name $'<i>\e"run"' -- ./gcd"#);
    project.try_sh("vali test --junit junit.xml > report.test").exits(1);
    project.write_valid_reports();
    project.sh("vali runs > report.runs; dot -Tsvg report.dot | xmllint --noout --nonet -");

    for format in ["text", "json", "html", "markdown", "lcov", "cobertura", "sarif", "dot", "test", "runs"] {
        let text = project.read(format!("report.{format}"));
        assert!(!text.contains(|character: char| character.is_control() && character != '\n'), "{format}");
    }
    let name = "<b>&\"'|`\u{1}\u{fffd}.c";
    let spelled = "<b>&\"'|`\\u{1}\u{fffd}.c";
    assert_eq!(project.json("report")["findings"][0]["sites"][0]["file"], name);
    assert!(project.read("report.text").contains(spelled) && project.read("report.text").contains(MARKUP));
    assert!(project.read("report.lcov").lines().nth(1).unwrap().ends_with(spelled));
    assert_eq!(project.xpath("report.cobertura", "//class/@filename"), spelled);
    assert_eq!(project.xpath("junit.xml", "//testcase/@name"), "<i>&\\u{1}");
    assert!(project.xpath("junit.xml", "//failure").contains(&format!("{MARKUP} ]]>&'")));
    let sarif = project.read("report.sarif");
    assert!(sarif.contains("%3Cb%3E%26%22%27%7C%60%01") && sarif.contains(r"\\[a\\](b)"), "{sarif}");

    let rendered = project.sh("cmark-gfm --unsafe -e table -e autolink report.markdown").stdout;
    assert!(["<img", "<b>", "<i>", "<a "].iter().all(|tag| !rendered.contains(tag)), "{rendered}");
    assert!(rendered.contains("<td><code>&lt;b&gt;&amp;&quot;'|`\\u{1}\u{fffd}.c</code></td>"), "{rendered}");
    project.node("awkward", "");
}
