//! Seeded random signatures, as gcc and clang compile them, against our calls and our stubs.

use std::{fmt::Write, process::Command};

use trapbox::{Arg, Returns, Sandbox};

use crate::support::{Arch, finish, tool};

const SIGNATURES: u64 = 40;

#[rustfmt::skip]
const TYPES: [(&str, &str); 11] = [
    ("f32", "float"), ("f64", "double"), ("i64", "long long"), ("u64", "unsigned long long"), ("word", "long"),
    ("i32", "int"), ("u32", "unsigned"), ("i16", "short"), ("u16", "unsigned short"), ("i8", "signed char"),
    ("u8", "unsigned char"),
];

/// Floats are compared by their bits, which needs no library in any convention.
const PRELUDE: &str = "#include <stdarg.h>
#define SAME(type, a, b) ({ type x = a, y = b; _Generic(x, float: BITS(int), double: BITS(long long), default: x == y); })
#define BITS(type) (*(type *)&x == *(type *)&y)
";

struct Value {
    kind: &'static str,
    c_type: &'static str,
    /// In decimal, as reports show it.
    text: String,
}

struct Signature {
    result: Value,
    named: Vec<Value>,
    variable: Vec<Value>,
}

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 ^ self.0 >> 32
    }

    fn value(&mut self, types: &[(&'static str, &'static str)]) -> Value {
        let ((kind, c_type), bits) = (types[self.next() as usize % types.len()], self.next() | 1);
        let width = kind[1..].parse().unwrap_or(32);
        let text = match &kind[..1] {
            "f" => (f64::from(bits as i16) / 4.0).to_string(),
            "u" => (bits << (64 - width) >> (64 - width)).to_string(),
            _ => ((bits as i64) << (64 - width) >> (64 - width)).to_string(),
        };
        Value { kind, c_type, text }
    }

    /// Every third has mostly floats, so that their registers run out too.
    fn signature(&mut self, index: u64) -> Signature {
        let types = if index.is_multiple_of(3) { &TYPES[..3] } else { &TYPES };
        let mut named: Vec<_> = (0..self.next() % 24).map(|_| self.value(types)).collect();
        let mut variable = Vec::new();
        if index.is_multiple_of(4) {
            named.truncate(self.next() as usize % 12);
            named.push(self.value(&TYPES[1..7]));
            variable.extend((0..=self.next() % 14).map(|_| self.value(&TYPES[1..7])));
        }
        Signature { result: self.value(&TYPES), named, variable }
    }
}

impl Value {
    fn literal(&self) -> String {
        format!("({}){}{}", self.c_type, self.text, if self.kind == "u64" { "u" } else { "" })
    }

    fn arg(&self) -> String {
        if self.kind == "word" { self.text.clone() } else { format!("{}:{}", self.kind, self.text) }
    }
}

impl Signature {
    /// The parameters, with `...` in its place.
    fn list(&self, show: impl Fn(&Value) -> String) -> Vec<String> {
        let ellipsis = (!self.variable.is_empty()).then(|| "...".to_owned());
        self.named.iter().map(&show).chain(ellipsis).chain(self.variable.iter().map(&show)).collect()
    }

    /// `calleeN` gives the result if its arguments are right. `callerN` says whether `stubN` gave it.
    fn source(&self, index: usize) -> String {
        let Self { result, named, variable } = self;
        let mut parameters: Vec<_> = named.iter().enumerate().map(|(n, it)| format!("{} p{n}", it.c_type)).collect();
        let mut body = String::new();
        if !variable.is_empty() {
            parameters.push("...".to_owned());
            write!(body, "va_list rest; va_start(rest, p{});", named.len() - 1).unwrap();
        }
        let found = (0..named.len()).map(|n| format!("p{n}"));
        let found = found.chain(variable.iter().map(|it| format!("va_arg(rest, {})", it.c_type)));
        for (found, value) in found.zip(named.iter().chain(variable)) {
            write!(body, "if (!SAME({}, {found}, {})) return 0;", value.c_type, value.literal()).unwrap();
        }
        let arguments = named.iter().chain(variable).map(Value::literal).collect::<Vec<_>>().join(", ");
        let (parameters, returned, literal) = (parameters.join(", "), result.c_type, result.literal());
        format!(
            "{returned} callee{index}({parameters}) {{ {body} return {literal}; }}\n{returned} stub{index}({parameters});\n\
             int caller{index}(void) {{ return SAME({returned}, stub{index}({arguments}), {literal}); }}\n"
        )
    }
}

fn agrees_with(mut compiler: Command, seed: u64) {
    let mut random = Random(seed);
    let signatures: Vec<_> = (0..SIGNATURES).map(|index| random.signature(index)).collect();
    let folder = tempfile::tempdir().unwrap();
    let source: String = signatures.iter().enumerate().map(|(index, signature)| signature.source(index)).collect();
    std::fs::write(folder.path().join("random.c"), PRELUDE.to_owned() + &source).unwrap();
    compiler.args(["-O1", "-w", "-fno-strict-aliasing", "-c", "random.c"]).current_dir(&folder);
    finish(&mut compiler).assert_success();

    let builder = signatures.iter().enumerate().fold(Sandbox::builder(), |builder, (index, signature)| {
        let declaration = format!("stub{index}({})", signature.list(|it| it.kind.to_owned()).join(","));
        builder.stub(declaration, signature.result.arg().parse::<Arg>().unwrap())
    });
    let mut sandbox = builder.files([folder.path().join("random.o")]).unwrap();
    for (index, signature) in signatures.iter().enumerate() {
        let (args, Value { kind, text, .. }) = (signature.list(Value::arg), &signature.result);
        let case = format!("{compiler:?}: {kind} {args:?}");
        let call = sandbox.call(&*format!("callee{index}")).args(args.iter().map(|it| it.parse::<Arg>().unwrap()));
        assert_eq!(call.returns(kind.parse().unwrap()).run().unwrap().returned().as_ref(), Some(text), "{case}");

        let report = sandbox.call(&*format!("caller{index}")).returns(Returns::I32).run().unwrap();
        let passed: Vec<_> = signature.named.iter().chain(&signature.variable).map(|it| it.text.clone()).collect();
        assert_eq!((report.returned(), &report.calls[0].args), (Some(1), &passed), "{case}");
    }
}

#[test]
fn calls_and_stubs_agree_with_gcc_and_clang() {
    for (seed, arch) in (1..).zip(Arch::ALL) {
        agrees_with(tool(arch, "gcc"), seed);
        let mut clang = Command::new("clang");
        clang.arg(format!("--target={}", arch.triple()));
        agrees_with(clang, 10 + seed);
    }
}

#[test]
fn a_file_says_which_floats_go_in_integer_registers() {
    for (arch, flags) in [
        (Arch::Riscv64, &["-mabi=lp64"][..]),
        (Arch::Riscv64, &["-mabi=lp64f"]),
        (Arch::Arm, &["-mfloat-abi=softfp", "-march=armv7-a+fp"]),
    ] {
        let mut gcc = tool(arch, "gcc");
        gcc.args(flags);
        agrees_with(gcc, 20);
    }
}
