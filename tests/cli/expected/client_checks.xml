<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>client_checks</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>ClientCheck</kind>
    <what>Uninitialised byte(s) found during client check request</what>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>18</line></frame>
    </stack>
    <auxwhat>Address 0x? is 31 bytes inside a block of size 32 alloc'd</auxwhat>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>ClientCheck</kind>
    <what>Unaddressable byte(s) found during client check request</what>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>20</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 32 alloc'd</auxwhat>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>15</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>UninitCondition</kind>
    <what>Conditional jump or move depends on uninitialised value(s)</what>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>24</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 1</what>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>27</line></frame>
    </stack>
    <auxwhat>Address 0x? is 9 bytes inside a block of size 32 alloc'd</auxwhat>
    <stack>
      <frame><obj>client_checks</obj><fn>main</fn><file>client_checks.c</file><line>15</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
