-- The daily caps that have ended a run. The user '' stands for the tenant's cap.
CREATE TABLE turned_away (
    tenant text NOT NULL,
    day date NOT NULL,
    "user" text NOT NULL,
    PRIMARY KEY (tenant, day, "user")
);
