//! The PMPI wrappers that the table of MPI functions generates. The others are written out in `c/`.

use vali_model::mpi::{Kind, MpiFunction, Role};

pub fn arguments(function: &MpiFunction) -> String {
    Vec::from_iter((0..function.parameters.len()).map(|i| format!("__a{i}"))).join(", ")
}

pub fn parameters(function: &MpiFunction) -> String {
    let declared = function.parameters.iter().enumerate().map(|(i, p)| format!("{} __a{i}", p.c_type));
    Vec::from_iter(declared).join(", ")
}

/// The checks of its arguments, and what follows a call that succeeds.
fn bookkeeping(function: &MpiFunction) -> (String, String) {
    let (mut before, mut after) = (String::new(), String::new());
    for (index, parameter) in function.parameters.iter().enumerate() {
        let (own, handle) =
            (format!("__a{index}"), parameter.c_type.trim_start_matches("MPI_").trim_end_matches(" *"));
        match parameter.role {
            Role::Communicator => before += &format!("check_comm(&here, {own});"),
            Role::Grid => before += &format!("check_grid(&here, {own});"),
            Role::Color => before += &format!("check_color(&here, {own});"),
            Role::Dimensions => before += &format!("check_dimensions(&here, {own}, __a{});", index + 1),
            Role::Frees => before += &format!("FREE(&here, {handle}, {own});"),
            Role::Commits => after += &format!("__vali_commit(HANDLE(*{own}));"),
            Role::Makes => after += &format!("MAKE(&here, {handle}, {own});"),
            Role::Result if handle == "Comm" => after += &format!("MAKE(&here, Comm, {own});"),
            _ => {}
        }
    }
    // Only a copy starts out committed, if its original is.
    if function.name == "MPI_Type_dup" {
        after += "__vali_commit(HANDLE(*__a1));";
    }
    (before, after)
}

/// A collective's shape for `c/collectives.h`, and what each rank sends and receives in it.
fn data(function: &MpiFunction) -> String {
    let name = function.plain_name().to_lowercase();
    let base = name.trim_start_matches("mpi_i").trim_start_matches("mpi_");
    let shape = match base.trim_end_matches('v') {
        "bcast" | "scatter" | "gather" | "allgather" | "alltoall" | "reduce" => base.trim_end_matches('v'),
        "allreduce" | "scan" | "exscan" | "reduce_scatter_block" => "allreduce",
        _ => return "__vali_no_data, (part){0}, (part){0}".into(),
    };
    let types = Vec::from_iter(function.parameters.iter().map(|parameter| parameter.c_type));
    // A buffer is followed by its count, or by counts and displacements, and then by its type.
    let part = |role| {
        let buffer = function.position(role).or(function.position(Role::InOut)).unwrap_or(0);
        let count = (buffer..types.len()).find(|index| !types[*index].ends_with("void *")).unwrap_or(0);
        match types[count] {
            "const MPI_Count *" => format!("(part){{.places = (const int *)__a{}}}", count + 1),
            "int" | "MPI_Count" => format!("(part){{__a{buffer}, __a{count}, NULL, NULL, __a{}}}", count + 1),
            _ => format!("(part){{__a{buffer}, 0, __a{count}, __a{}, __a{}}}", count + 1, count + 2),
        }
    };
    format!("__vali_{shape}, {}, {}", part(Role::Contribution), part(Role::Outcome))
}

pub fn wrapper(function: &MpiFunction) -> Option<String> {
    let (name, (mut before, mut after)) = (function.name, bookkeeping(function));
    let argument = |role| function.position(role).map(|i| format!("__a{i}"));
    let [comm, made] = [Role::Communicator, Role::Result].map(|role| argument(role).unwrap_or("0".into()));
    let (request, call) = (argument(Role::NewRequest), format!("P{name}({})", arguments(function)));
    let blocks = u8::from(request.is_none());
    let meet = |flow: u32, data: &str| {
        let root = argument(Role::Root).map_or("NULL".into(), |root| format!("&{root}"));
        let operation = function.parameters.iter().position(|parameter| parameter.c_type == "MPI_Op");
        let operation = operation.map_or("NULL".into(), |index| format!("&__a{index}"));
        format!(
            "meeting met = meet(&here, {}u, {blocks}, {comm}, {flow}, {root}, {operation}, {data});",
            function.code()
        )
    };
    match function.kind {
        Kind::Collective(flow) => before += &meet(flow as u32, &data(function)),
        Kind::Duplicate | Kind::Derive => before += &meet(0, &data(function)),
        Kind::Assemble | Kind::Rank | Kind::Size | Kind::Local => {}
        _ => return None,
    }
    after += &match function.kind {
        Kind::Duplicate => format!("__vali_comm_copy(HANDLE(*{made}), HANDLE({comm}));"),
        Kind::Derive => format!("add_communicator(*{made}, {comm}, 1);"),
        Kind::Assemble => format!("add_communicator(*{made}, {comm}, 0);"),
        _ => String::new(),
    };
    after.extend(request.as_ref().map(|request| format!("post_meeting(&here, &met, {request});")));
    let (enter, leave) = match function.kind {
        Kind::Rank | Kind::Size | Kind::Local => ("enter_local()".into(), "error".into()),
        _ => (format!("enter({blocks})"), format!("leave({blocks}, error)")),
    };
    let call = if request.is_some() { format!("POLL({call})") } else { call };
    Some(format!(
        "#if MPI_VERSION >= {}\nint {name}({}) {{ site here = {enter}; {before} int error = {call}; \
         if (error == MPI_SUCCESS) {{ {after} }} return {leave}; }}\n#endif\n",
        function.since,
        parameters(function)
    ))
}
