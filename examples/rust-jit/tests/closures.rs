use trapbox::{Arch, Code, Error, Report, Sandbox};
use trapbox_example_jit::{aarch64_closure, riscv64_closure};

fn call_closure(arch: Arch, generate: fn(u64, u64) -> Vec<u8>) -> Result<Report, Error> {
    let mut sandbox = Sandbox::new(arch)?;
    let callback = sandbox.stub("callback", 42)?;
    let closure = sandbox.load(Code::bytes(generate(callback, 7)))?;
    sandbox.call(closure).arg(5).run()
}

#[test]
fn riscv64() -> Result<(), Error> {
    insta::assert_snapshot!(call_closure(Arch::Riscv64, riscv64_closure)?);
    Ok(())
}

#[test]
fn aarch64() -> Result<(), Error> {
    insta::assert_snapshot!(call_closure(Arch::Aarch64, aarch64_closure)?);
    Ok(())
}
