//! Applies a row of call frame information to a frame's registers.

use std::sync::Arc;

use gimli::{CfaRule, EvaluationResult, Register, RegisterRule, UnwindExpression, Value};
use trapbox_loader::Bytes;
use trapbox_machine::Arch;

use super::{Function, Row};
use crate::{End, Process, Registers, registers::FLOAT};

/// Real expressions take a few dozen steps at most.
const EXPRESSION_STEPS: u32 = 256;

/// How to find the caller from one address.
pub(crate) struct Rules<'a> {
    pub(super) section: &'a Bytes,
    pub(super) bias: u64,
    pub(super) function: Arc<Function>,
    pub(super) row: usize,
}

impl Rules<'_> {
    fn row(&self) -> &Row {
        &self.function.rows[self.row]
    }

    pub fn is_signal(&self) -> bool {
        self.function.is_signal
    }

    pub fn is_return_signed(&self) -> bool {
        self.row().is_return_signed
    }

    /// The caller's registers. One that can't be recovered is unknown; only the pc and the CFA are indispensable.
    pub fn apply(&self, process: &dyn Process, callee: &Registers) -> Result<Registers, End> {
        let (abi, row, column) = (callee.abi(), self.row(), self.function.return_column);
        if row.return_address == Some(RegisterRule::Undefined) {
            return Err(End::Outermost);
        }
        let context = Context { rules: self, process, callee };
        let cfa = context.cfa().or_else(|error| self.cfa_from_frame_record(callee).ok_or(error))?;

        // A routine that returns through another register, as RISC-V's millicode does, leaves the link alone.
        let link = abi.link.filter(|&link| u16::from(link) != column.0).map_or(0, |link| 1 << link);
        let mut caller = callee.keeping(abi.preserved | link);
        caller.put(abi.sp, Some(cfa));
        for (index, rule) in &row.saved {
            let size = if *index < FLOAT { callee.arch.word_size() } else { 8 };
            let value = match rule {
                RegisterRule::SameValue if *index == abi.sp => continue,
                RegisterRule::SameValue => callee.at(*index),
                rule => context.value(rule, cfa, size).ok(),
            };
            caller.put(*index, value);
        }
        caller.jump(match &row.return_address {
            None | Some(RegisterRule::SameValue) => context.register(column)?,
            Some(rule) => context.value(rule, cfa, callee.arch.word_size())?,
        });
        // The return address was the link register's value in the callee, not in the caller.
        if let Some(index) = abi.index(column.0).filter(|_| !self.is_signal()) {
            caller.put(index, None);
        }
        Ok(caller)
    }

    /// After a frame record on aarch64 the stack pointer is unknown. If this function keeps a record too,
    /// `fp = CFA + offset of the saved fp`.
    fn cfa_from_frame_record(&self, callee: &Registers) -> Option<u64> {
        let (row, fp) = (self.row(), callee.frame_pointer());
        let (_, RegisterRule::Offset(offset)) = row.saved.iter().find(|(index, _)| *index == fp)? else { return None };
        let has_record = row.return_address == Some(RegisterRule::Offset(offset.checked_add(8)?));
        let applies = callee.arch == Arch::Aarch64 && callee.sp().is_none() && has_record;
        callee.at(fp).filter(|_| applies).map(|record| record.wrapping_sub(*offset as u64))
    }
}

struct Context<'a> {
    rules: &'a Rules<'a>,
    process: &'a dyn Process,
    callee: &'a Registers,
}

impl Context<'_> {
    fn cfa(&self) -> Result<u64, End> {
        match &self.rules.row().cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                Ok(self.register(*register)?.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        }
    }

    fn register(&self, register: Register) -> Result<u64, End> {
        let abi = self.callee.abi();
        match abi.index(register.0) {
            _ if Some(register.0) == abi.pc => Ok(self.callee.pc),
            Some(index) => self.callee.require(index),
            None => Err(End::bad_table(format_args!("it refers to register {}, which is not followed", register.0))),
        }
    }

    fn value(&self, rule: &RegisterRule<usize>, cfa: u64, size: usize) -> Result<u64, End> {
        let read = |address: u64| self.process.number(address & self.callee.arch.word_mask(), size);
        match rule {
            RegisterRule::Offset(offset) => read(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(register) => self.register(*register),
            RegisterRule::Expression(expression) => read(self.evaluate(expression, Some(cfa))?),
            RegisterRule::ValExpression(expression) => self.evaluate(expression, Some(cfa)),
            RegisterRule::Constant(value) => Ok(*value),
            _ => Err(End::bad_table("a rule gives no value")),
        }
    }

    fn evaluate(&self, expression: &UnwindExpression<usize>, cfa: Option<u64>) -> Result<u64, End> {
        let bytes = self.rules.section.range(expression.offset..expression.offset + expression.length);
        let mut evaluation = gimli::Expression(bytes).evaluation(self.rules.function.encoding);
        evaluation.set_max_iterations(EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(End::bad_table)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.process.number(address, size.into())?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(self.rules.bias))
                }
                _ => return Err(End::bad_table("an expression has an operation that call frames may not use")),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(gimli::Location::Address { address }) => Ok(*address),
            Some(gimli::Location::Register { register }) => self.register(*register),
            Some(gimli::Location::Value { value }) => value.to_u64(u64::MAX).map_err(End::bad_table),
            _ => Err(End::bad_table("an expression gives no value")),
        }
    }
}
