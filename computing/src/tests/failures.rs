//! Kernels that fail, panic, cheat or are cancelled, and mistakes in registering them.

use std::sync::LazyLock;

use super::*;
use crate::Cancel;
use crate::registry::{Operations, Probe, Registration, Registry};

static MIDWAY: LazyLock<Cancel> = LazyLock::new(Cancel::default);

kernel!(Fail(bool), "test.fail", Numbers => Vec<u64>, |self, task, block| match task.block() {
    1 if self.0 => panic!("out of range"),
    1 => Err(Error::kernel("no such column")),
    _ => Ok(block.values.clone()),
});
kernel!(Short, "test.short", Numbers => Vec<bool>, |self, _, _| Ok(Vec::new()));
kernel!(Impure, "test.impure", Numbers => Vec<usize>, |self, _, _| Ok(vec![tally("impure", 1)]));
kernel!(Endless, "test.endless", Numbers => Vec<u64>, |self, task, _| {
    tally("endless", 1);
    MIDWAY.cancel();
    loop {
        task.check()?;
    }
});

impl Reduce for Impure {
    fn merge(&self, _: Vec<usize>, _: Vec<usize>) -> Result<Vec<usize>> {
        panic!("cannot merge")
    }
}

#[derive(Serialize, Deserialize)]
struct Unregistered;

impl Kernel for Unregistered {
    type Input = Numbers;
    type Output = Vec<u64>;

    fn run(&self, _: &Task, _: &Numbers) -> Result<Vec<u64>> {
        Ok(Vec::new())
    }
}

#[test]
fn a_failure_or_a_panic_is_an_error_and_the_engine_goes_on() {
    for engine in engines() {
        let table = numbers(&engine, &[&[1], &[2], &[3]]);
        assert_eq!(message(table.map_values(Fail(false))), "no such column");
        let panicked = message(table.map_values(Fail(true)));
        assert_eq!(panicked, "the task test.fail/map_values panicked: out of range");
        let results: Vec<_> = table.stream(Fail(false)).map(|result| result.is_ok()).collect();
        assert_eq!(results, [true, false]);
        assert_eq!(message(table.filter(Short)), "a block of 1 keys was given 0 values");
        assert_eq!(table.reduce(List).unwrap().unwrap(), [1, 2, 3]);
    }
}

#[test]
fn a_panic_in_a_merge_is_an_error() {
    let table = numbers(&engines()[0], &[&[1], &[2]]);
    assert!(message(table.reduce(Impure)).ends_with("panicked: cannot merge"));
}

#[test]
fn the_test_back_end_catches_an_impure_kernel() {
    let table = numbers(&Engine::serialising(settings(1, 100)).unwrap(), &[&[1]]);
    assert!(message(table.map_values(Impure)).contains("test.impure/map_values gave two"));
}

#[test]
fn cancelling_stops_a_running_task_and_starts_no_other() {
    let engine = Engine::temporary(settings(1, 1 << 20)).unwrap();
    let table = numbers(&engine.with_cancel(MIDWAY.clone()), &[&[1u64][..]; 50]);
    assert!(matches!(table.map_values(Endless), Err(Error::Cancelled)));
    assert_eq!(tally("endless", 0), 1);
    assert_eq!(numbers(&engine, &[&[1]]).reduce(List).unwrap().unwrap(), [1]);
}

#[test]
fn every_operation_observes_cancellation() {
    for engine in engines() {
        let cancel = Cancel::default();
        let engine = engine.with_cancel(cancel.clone());
        let table = numbers(&engine, &[&[1], &[2]]);
        cancel.cancel();
        let messages = [
            message(table.map_blocks(Add(1))),
            message(table.reduce(List)),
            message(table.stream(List).next().unwrap()),
            message(table.join(&table)),
            message(table.union(&table)),
            message(table.align()),
            message(table.index()),
            message(table.collect()),
            message(engine.save("t", &table)),
            message(engine.parallelize_unkeyed(vec![1], 1)),
        ];
        assert_eq!(messages, ["cancelled"; 10]);
    }
}

#[test]
fn unregistered_types_are_refused_even_without_rows() {
    for engine in engines() {
        let kernel = message(numbers(&engine, &[]).map_values(Unregistered));
        assert!(kernel.contains("Unregistered> is not registered; use register!"), "{kernel}");
        let table = engine.parallelize_unkeyed(Vec::<i8>::new(), 1).unwrap();
        assert!(message(table.align()).ends_with("use register_table!"));
    }
}

#[test]
fn registered_names_and_types_are_unique() {
    assert!(Registry::get().unwrap().find("computing.keys/u64", &[0]).is_ok());
    let table = |name| Registration { name, operations: Operations::of_table::<u64, Vec<i8>> };
    let kernel = Registration { name: "a", operations: || Probe::<List>::NEW.any() };
    let problem = |all: &[Registration]| Registry::of(all).err().unwrap();
    assert_eq!(problem(&[table("a"), kernel]), r#"the name "a" is registered twice"#);
    assert_eq!(problem(&[table("a"), table("b")]), r#"one type is registered as both "a" and "b""#);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let open = |threads, partitions| {
        message(Engine::temporary(Settings { threads, partitions, memory_bytes: 0 }))
    };
    assert_eq!(open(0, 1), "threads must be from 1 to 1024, not 0");
    assert_eq!(open(1, 0), "partitions must be at least 1");
}
